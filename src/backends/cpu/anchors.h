// The primitives that programs cannot express, with operands as core/primitive.h describes them.
#pragma once

#include "backends/cpu/interpreter.h"

namespace anydnn::cpu {

/// The first element of a buffer operand.
inline std::byte* address_of(const Operand& operand, const Arguments& arguments) {
  return arguments.buffers[operand.slot] + operand.layout.offset * size_of(operand.dtype);
}

void run_matmul(const Node& node, const Epilogue& epilogue, const Arguments& arguments);
void run_conv(const Node& node, const Epilogue& epilogue, const Arguments& arguments);
void run_conv_input_grad(const Node& node, const Epilogue& epilogue, const Arguments& arguments);
void run_conv_weight_grad(const Node& node, const Epilogue& epilogue, const Arguments& arguments);

void run_max_pool(const Node& node, const Arguments& arguments);
void run_max_pool_grad(const Node& node, const Arguments& arguments);
void run_avg_pool(const Node& node, const Arguments& arguments);
void run_avg_pool_grad(const Node& node, const Arguments& arguments);

void run_scatter(const Node& node, const Arguments& arguments);
void run_scan(const Node& node, const Arguments& arguments);
void run_sort(const Node& node, const Arguments& arguments);

void run_attention(const Node& node, const Arguments& arguments);
void run_attention_grad(const Node& node, const Arguments& arguments);

}  // namespace anydnn::cpu
