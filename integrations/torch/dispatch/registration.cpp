// Registers the tables' rows with the dispatcher, each with its in-place and out= overloads.
#include <ATen/TracerMode.h>
#include <torch/library.h>

#include <list>
#include <set>
#include <sstream>

#include "dispatch/fallback.h"
#include "dispatch/frame.h"

namespace anydnn_torch {
namespace {

using c10::DispatchKey;

std::list<Row>& rows() {
  static auto* all = new std::list<Row>;
  return *all;
}

/// Such an overload has no gradient formula in PyTorch, which differentiates its parts.
bool is_composed(const c10::OperatorHandle& op) {
  return op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd) &&
         !op.hasKernelForDispatchKey(DispatchKey::Autograd);
}

class Kernel final : public c10::OperatorKernel {
 public:
  Kernel(const Row& row, const c10::OperatorHandle& op)
      : binding_(row, op.schema()), is_composed_(is_composed(op)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) const {
    // torch.jit.trace pauses within what it records. Of convolution it records only the parts.
    if (at::tracer::impl::is_dispatch_enabled() &&
        op.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutograd)) {
      return op.callBoxedForDispatchKey(DispatchKey::CompositeExplicitAutograd, *stack);
    }
    const char* reason = nullptr;
    try {
      return is_composed_ ? run_with_history(binding_, op, keys, *stack)
                          : run_kernel(binding_, *stack);
    } catch (const Declined& declined) {
      reason = declined.reason;
    }
    if (op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd)) {
      op.callBoxedForDispatchKey(DispatchKey::CompositeImplicitAutograd, *stack);
    } else {
      fall_back(op, *stack, reason);
    }
  }

 private:
  const Binding binding_;
  const bool is_composed_;
};

/// Whether `form` takes the parameters of `plain`, and then only outputs.
bool has_same_inputs(const c10::FunctionSchema& plain, const c10::FunctionSchema& form) {
  const auto &expected = plain.arguments(), &given = form.arguments();
  const auto alike = [](const c10::Argument& a, const c10::Argument& b) {
    return a.name() == b.name() && *a.type() == *b.type();
  };
  return form.returns().size() == plain.returns().size() &&
         std::equal(expected.begin(), expected.end(), given.begin(),
                    std::ranges::find_if(given, &c10::Argument::is_out), alike);
}

class Registrar {
 public:
  Registrar() {
    for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
      if (const auto op = c10::Dispatcher::singleton().findSchema(name)) {
        overloads_.emplace(name.name, *op);
      }
    }
  }

  void add(const Row& row, const c10::OperatorHandle& op) {
    const std::string name = c10::toString(op.operator_name());
    if (!taken_.insert(name).second) return;
    const auto kernel = [&] {
      return torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Kernel>(row, op));
    };
    backend_.impl(name.c_str(), kernel());
    if (is_composed(op)) autograd_.impl(name.c_str(), kernel());
  }

  void add_forms(const Row& row, const c10::OperatorHandle& plain) {
    for (const std::string& name : {plain.schema().name(), plain.schema().name() + "_"}) {
      const auto [first, end] = overloads_.equal_range(name);
      for (const auto& [_, form] : std::ranges::subrange(first, end)) {
        if (form.schema().is_mutable() && !is_composed(form) &&
            has_same_inputs(plain.schema(), form.schema())) {
          add(row, form);
        }
      }
    }
  }

 private:
  torch::Library backend_{torch::Library::IMPL, "aten", DispatchKey::PrivateUse1, __FILE__,
                          __LINE__};
  torch::Library autograd_{torch::Library::IMPL, "aten", DispatchKey::AutogradPrivateUse1, __FILE__,
                           __LINE__};
  std::unordered_multimap<std::string, c10::OperatorHandle> overloads_;
  std::set<std::string> taken_;
};

std::vector<std::string> register_rows() {
  static auto& registrar = *new Registrar;  // its kernels last as long as it does
  std::vector<std::string> unknown;
  std::vector<std::pair<const Row*, c10::OperatorHandle>> named;
  for (const Row& row : rows()) {
    std::istringstream names(row.overloads);
    for (std::string name; names >> name;) {
      const size_t dot = std::min(name.find('.'), name.size());
      const auto op = c10::Dispatcher::singleton().findSchema(
          {"aten::" + name.substr(0, dot), name.substr(std::min(dot + 1, name.size()))});
      if (op) {
        registrar.add(row, *op);
        named.emplace_back(&row, *op);
      } else {
        unknown.push_back(name);
      }
    }
  }
  // Last, so that a row which names a form outranks one that implies it.
  for (const auto& [row, op] : named) registrar.add_forms(*row, op);
  return unknown;
}

}  // namespace

Table::Table(std::initializer_list<Row> added) { rows().insert(rows().end(), added); }

Binding::Binding(const Row& source, const c10::FunctionSchema& target)
    : row(source), schema(target) {
  if (row.operation != nullptr) operation.emplace(row.operation);
  for (const c10::Argument& argument : schema.arguments()) {
    if (argument.alias_info() && argument.alias_info()->isWrite()) {
      written.push_back(static_cast<int>(names.size()));
    }
    names.push_back(argument.name());
    input_count += !argument.is_out();
  }
  for (const c10::Argument& result : schema.returns()) {
    const auto is_destination = [&](const c10::Argument& argument) {
      return result.alias_info() && argument.alias_info() &&
             result.alias_info()->beforeSets() == argument.alias_info()->beforeSets();
    };
    const auto found = std::ranges::find_if(schema.arguments(), is_destination);
    destinations.push_back(found == schema.arguments().end()
                               ? -1
                               : static_cast<int>(found - schema.arguments().begin()));
  }
}

std::vector<std::string> install_tables() {
  static const std::vector<std::string> unknown = register_rows();
  return unknown;
}

}  // namespace anydnn_torch
