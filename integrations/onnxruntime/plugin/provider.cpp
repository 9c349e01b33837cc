#include "plugin/provider.h"

#include <cstdio>
#include <cstring>
#include <map>

#include "plugin/memory.h"
#include "plugin/reader.h"

namespace anydnn_ort {
namespace {

struct Options {
  explicit Options(const OrtSessionOptions* session) {
    const std::shared_ptr<OrtKeyValuePairs> entries(
        ask<OrtKeyValuePairs*>(api->GetSessionOptionsConfigEntries, session),
        api->ReleaseKeyValuePairs);
    const char *const *keys, *const *values;
    size_t count;
    api->GetKeyValuePairs(entries.get(), &keys, &values, &count);
    const std::string prefix = std::string("ep.") + kProviderName + '.';
    for (size_t i = 0; i < count; ++i) {
      const std::string key = keys[i], value = values[i];
      if (key == "session.disable_cpu_ep_fallback") cpu_fallback = value != "1";
      if (key.starts_with(prefix)) set(key.substr(prefix.size()), value);
    }
  }

  void set(const std::string& name, const std::string& value) {
    if (name == "device") {
      device = value;
    } else if (name == "report") {
      report = value;
    } else if (name != "float16") {
      fail("anydnn has no option '" + name + "'; it has 'device', 'float16' and 'report'");
    } else if (value != "0" && value != "1") {
      fail("anydnn's option 'float16' must be 0 or 1, got '" + value + "'");
    } else {
      float16 = value == "1";
    }
  }

  std::string device, report;
  bool float16 = false;
  bool cpu_fallback = true;
};

/// A partition, as the runtime calls it.
struct Kernel : OrtNodeComputeInfo {
  Kernel(Graph graph, anydnn_device* target, bool float16)
      : OrtNodeComputeInfo{.ort_version_supported = ORT_API_VERSION},
        partition(std::move(graph), target, float16),
        device(target) {
    CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
      *state = nullptr;
      return nullptr;
    };
    Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
      return guarded([&] { static_cast<Kernel*>(self)->compute(context); });
    };
    ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  }

  void compute(OrtKernelContext* context) {
    std::vector<Handle> inputs(ask<size_t>(api->KernelContext_GetInputCount, context));
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] = load(ask<const OrtValue*>(api->KernelContext_GetInput, context, i), device);
    }
    const auto turn = take_turn(device);
    const std::vector<Handle> outputs = partition.run(inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Ints shape = shape_of(outputs[i]);
      store(ask<OrtValue*>(api->KernelContext_GetOutput, context, i, shape.data(), shape.size()),
            outputs[i]);
    }
  }

  Partition partition;
  anydnn_device* device;
};

/// A field of the report, which a model's names cannot break.
std::string field(std::string text) {
  for (char& letter : text) {
    if (static_cast<unsigned char>(letter) < ' ') letter = ' ';
  }
  return text;
}

class Provider : public OrtEp {
 public:
  Provider(const OrtSessionOptions* session, const OrtLogger* logger)
      : OrtEp{.ort_version_supported = ORT_API_VERSION},
        options_(session),
        logger_(logger),
        device_(open_device(options_.device.empty() ? nullptr : options_.device.c_str())) {
    write_report();  // so that a bad path is an error now
    GetName = [](const OrtEp*) noexcept { return kProviderName; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
      return guarded([&] { static_cast<Provider*>(self)->claim(graph, claims); });
    };
    Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count,
                 OrtNodeComputeInfo** kernels, OrtNode**) noexcept {
      return guarded([&] {
        for (size_t i = 0; i < count; ++i) {
          kernels[i] = static_cast<Provider*>(self)->compile(graphs[i], fused[i]);
        }
      });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo**, size_t) noexcept {};
    CreateAllocator = [](OrtEp* self, const OrtMemoryInfo*, OrtAllocator** allocator) noexcept {
      return guarded([&] { *allocator = create_allocator(static_cast<Provider*>(self)->device_); });
    };
  }

 private:
  void claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims) {
    const std::vector<const OrtNode*> nodes = nodes_of(graph);
    std::vector<Candidate> candidates;
    candidates.reserve(nodes.size());
    for (const OrtNode* node : nodes) candidates.push_back(read_candidate(node));
    const auto* parent = ask<const OrtNode*>(api->Graph_GetParentNode, graph);
    const std::vector<Placement> placements =
        place(candidates, device_, options_.cpu_fallback, parent != nullptr);

    // The runtime asks again after it has rewritten a graph, and only its last question counts.
    std::string& lines = left_to_cpu_[identity_of(graph, parent)] = "";
    std::map<int, std::vector<const OrtNode*>> partitions;
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (placements[i].partition != Placement::kCpu) {
        partitions[placements[i].partition].push_back(nodes[i]);
      } else if (!candidates[i].is_taken) {
        lines += line("cpu", candidates[i].node, placements[i].reason);
      }
    }
    const OrtNodeFusionOptions fusion{ORT_API_VERSION, /*drop_constant_initializers=*/true};
    for (const auto& [number, members] : partitions) {
      check(ep_api->EpGraphSupportInfo_AddNodesToFuse(claims, members.data(), members.size(),
                                                      &fusion));
    }
    if (!lines.empty()) {
      check(api->Logger_LogMessage(logger_, ORT_LOGGING_LEVEL_INFO,
                                   ("anydnn leaves these nodes to the CPU:\n" + lines).c_str(),
                                   __FILE__, __LINE__, __func__));
    }
    write_report();
  }

  Kernel* compile(const OrtGraph* source, const OrtNode* fused) {
    Graph graph = read_partition(source, fused);
    for (const Node& node : graph.nodes)
      claimed_ += line(std::to_string(kernels_.size()), node, "");
    write_report();
    return &kernels_.emplace_back(std::move(graph), device_, options_.float16);
  }

  /// Tells a subgraph by its name, and by the output of the node that holds it.
  static std::string identity_of(const OrtGraph* graph, const OrtNode* parent) {
    if (!parent) return "";
    return read_candidate(parent).node.outputs.at(0).name + '\n' +
           ask<const char*>(api->Graph_GetName, graph);
  }

  static std::string line(const std::string& place, const Node& node, const std::string& reason) {
    return place + '\t' + field(node.type) + '\t' + field(node.name) + '\t' + reason + '\n';
  }

  void write_report() const {
    if (options_.report.empty()) return;
    std::string report = claimed_;
    for (const auto& [graph, lines] : left_to_cpu_) report += lines;
    std::FILE* file = std::fopen(options_.report.c_str(), "w");
    const bool written = file && std::fputs(report.c_str(), file) >= 0;
    if (!file || std::fclose(file) != 0 || !written) {
      fail("cannot write the report '" + options_.report + "': " + std::strerror(errno));
    }
  }

  Options options_;
  const OrtLogger* logger_;
  anydnn_device* device_;
  std::list<Kernel> kernels_;
  // The lines of the report.
  std::string claimed_;
  std::map<std::string, std::string> left_to_cpu_;
};

}  // namespace

OrtEp* create_provider(const OrtSessionOptions* options, const OrtLogger* logger) {
  return new Provider(options, logger);
}

void release_provider(OrtEp* provider) { delete static_cast<Provider*>(provider); }

}  // namespace anydnn_ort
