#include "plugin/reader.h"

#include <cstring>

#include "operators/operator.h"

namespace anydnn_ort {
namespace {

using ValueInfos = std::vector<const OrtValueInfo*>;

/// A list that the runtime gives through one function for its length, and one for its items.
template <typename Item, typename Count, typename Fill, typename Owner>
std::vector<const Item*> list_of(Count count, Fill fill, const Owner* owner) {
  std::vector<const Item*> items(ask<size_t>(count, owner));
  if (!items.empty()) check(fill(owner, items.data(), items.size()));
  return items;
}

ValueInfos inputs_of(const OrtNode* node) {
  return list_of<OrtValueInfo>(api->Node_GetNumInputs, api->Node_GetInputs, node);
}

ValueInfos outputs_of(const OrtNode* node) {
  return list_of<OrtValueInfo>(api->Node_GetNumOutputs, api->Node_GetOutputs, node);
}

const char* name_of(const OrtValueInfo* value) {
  return value ? ask<const char*>(api->GetValueInfoName, value) : "";
}

bool is_weight(const OrtValueInfo* value) {
  return value && ask<bool>(api->ValueInfo_IsConstantInitializer, value);
}

ValueView contents_of(const OrtValueInfo* weight) {
  return ValueView(ask<const OrtValue*>(api->ValueInfo_GetInitializerValue, weight));
}

const char* name_of_foreign(ONNXTensorElementDataType type) {
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING: return "strings";
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16:
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32:
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64: return "unsigned integers wider than 8 bits";
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX64:
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX128: return "complex numbers";
    default: return "8-bit floats or narrower types";
  }
}

std::optional<std::vector<float>> short_values(const ValueView& view) {
  const int64_t count = product(view.shape);
  if (count > ANYDNN_MAX_RANK) return {};
  if (view.dtype == ANYDNN_BOOL) {
    const auto* flags = static_cast<const bool*>(view.data);
    return std::vector<float>(flags, flags + count);
  }
  const auto* reals = static_cast<const float*>(view.data);
  return std::vector<float>(reals, reals + count);
}

Port read_port(const OrtValueInfo* value) {
  Port port{.name = name_of(value), .foreign_type = "sequences, maps or values of unknown type"};
  if (!value) return port;
  const auto* type = ask<const OrtTypeInfo*>(api->GetValueInfoTypeInfo, value);
  if (!type || ask<ONNXType>(api->GetOnnxTypeFromTypeInfo, type) != ONNX_TYPE_TENSOR) return port;
  const auto* tensor = ask<const OrtTensorTypeAndShapeInfo*>(api->CastTypeInfoToTensorInfo, type);
  const auto element = ask<ONNXTensorElementDataType>(api->GetTensorElementType, tensor);
  port.dtype = dtype_of(element);
  port.foreign_type = name_of_foreign(element);
  if (api->TensorTypeAndShape_HasShape(tensor)) {
    port.rank = static_cast<int>(ask<size_t>(api->GetDimensionsCount, tensor));
  }
  const bool is_readable = port.dtype == ANYDNN_BOOL || port.dtype == ANYDNN_FLOAT32;
  if (is_readable && port.rank <= 1 && is_weight(value)) {
    port.values = short_values(contents_of(value));
  }
  return port;
}

std::vector<Port> read_ports(const ValueInfos& values) {
  std::vector<Port> ports;
  ports.reserve(values.size());
  for (const OrtValueInfo* value : values) ports.push_back(read_port(value));
  return ports;
}

template <typename Element>
std::vector<Element> elements_of(const OrtOpAttr* attribute, OrtOpAttrType type) {
  size_t bytes = 0;
  api->ReleaseStatus(api->ReadOpAttr(attribute, type, nullptr, 0, &bytes));  // fails, with the size
  std::vector<Element> elements(bytes / sizeof(Element));
  if (bytes > 0) check(api->ReadOpAttr(attribute, type, elements.data(), bytes, &bytes));
  return elements;
}

Attribute read_attribute(const OrtOpAttr* attribute) {
  Attribute result{.name = ask<const char*>(api->OpAttr_GetName, attribute)};
  OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
  api->ReleaseStatus(
      api->OpAttr_GetType(attribute, &type));  // fails for kinds that none here takes
  if (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS) {
    result.ints = elements_of<int64_t>(attribute, type);
  } else if (type == ORT_OP_ATTR_FLOAT || type == ORT_OP_ATTR_FLOATS) {
    result.reals = elements_of<float>(attribute, type);
  } else if (type == ORT_OP_ATTR_STRING || type == ORT_OP_ATTR_STRINGS) {
    std::vector<char> letters = elements_of<char>(attribute, type);
    if (type == ORT_OP_ATTR_STRING || (!letters.empty() && letters.back())) letters.push_back('\0');
    for (size_t i = 0; i < letters.size(); i += std::strlen(&letters[i]) + 1) {
      result.texts.emplace_back(&letters[i]);
    }
  } else if (type == ORT_OP_ATTR_TENSOR) {
    const std::shared_ptr<OrtValue> value(
        ask<OrtValue*>(api->OpAttr_GetTensorAttributeAsOrtValue, attribute), api->ReleaseValue);
    const ValueView view(value.get());
    if (view.dtype != ANYDNN_NO_DTYPE) result.tensor = weight(view.data, view.shape, view.dtype);
  }
  return result;
}

Node read_node(const OrtNode* source) {
  Node node{.name = ask<const char*>(api->Node_GetName, source),
            .domain = ask<const char*>(api->Node_GetDomain, source),
            .type = ask<const char*>(api->Node_GetOperatorType, source),
            .version = ask<int>(api->Node_GetSinceVersion, source),
            .inputs = read_ports(inputs_of(source)),
            .outputs = read_ports(outputs_of(source))};
  if (!operator_for(node)) return node;
  for (const OrtOpAttr* attribute :
       list_of<OrtOpAttr>(api->Node_GetNumAttributes, api->Node_GetAttributes, source)) {
    node.attributes.push_back(read_attribute(attribute));
  }
  return node;
}

}  // namespace

std::vector<const OrtNode*> nodes_of(const OrtGraph* graph) {
  return list_of<OrtNode>(api->Graph_GetNumNodes, api->Graph_GetNodes, graph);
}

Candidate read_candidate(const OrtNode* node) {
  const char* provider = ask<const char*>(api->Node_GetEpName, node);
  Candidate candidate{.node = read_node(node), .is_taken = provider && *provider};
  for (const Port& input : candidate.node.inputs) candidate.reads.push_back(input.name);
  for (const OrtValueInfo* value :
       list_of<OrtValueInfo>(api->Node_GetNumImplicitInputs, api->Node_GetImplicitInputs, node)) {
    candidate.reads.emplace_back(name_of(value));
  }
  return candidate;
}

Graph read_partition(const OrtGraph* graph, const OrtNode* fused) {
  Graph result{.inputs = read_ports(inputs_of(fused)), .outputs = read_ports(outputs_of(fused))};
  for (const OrtNode* node : nodes_of(graph)) {
    result.nodes.push_back(read_node(node));
    for (const OrtValueInfo* input : inputs_of(node)) {
      if (!is_weight(input) || result.weights.contains(name_of(input))) continue;
      const ValueView view = contents_of(input);
      result.weights[name_of(input)] = weight(view.data, view.shape, view.dtype);
    }
  }
  return result;
}

}  // namespace anydnn_ort
