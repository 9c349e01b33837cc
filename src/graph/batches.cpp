#include "graph/batches.h"

#include <algorithm>
#include <unordered_map>

#include "core/fail.h"
#include "ir/verify.h"

namespace anydnn::graph {
namespace {

using ir::Op;
using ir::Type;

/// Fewer launches are not worth compiling another kernel.
constexpr int kFewestMembers = 4;
/// Every thread picks its own arguments from those of all members.
constexpr int kMostMembers = 16;
/// Beside this much traffic, the cost of a launch is small.
constexpr double kMostBytes = 16 << 20;
/// What OpenCL promises. There a pointer is a buffer and an offset.
constexpr int kArgumentBytes = 1000;

/// How many launches of a kernel can join. Only short kernels have the registers to spare.
int capacity_of(const ir::Kernel& kernel, const Capabilities& capabilities) {
  if (!kernel.shared.empty() || std::ranges::count(kernel.body, Op::Loop, &ir::Instruction::op) > 0)
    return 0;
  int bytes = size_of(Type::U32), buffers = 0;
  for (Type type : kernel.parameters) {
    buffers += type == Type::Pointer;
    bytes += size_of(type) * (type == Type::Pointer ? 2 : 1);
  }
  return std::min(
      {kMostMembers, kArgumentBytes / bytes, capabilities.buffers_per_kernel / buffers});
}

/// Its parameters are, for each member, the first of its workgroups and then those of `kernel`.
ir::Kernel batch_of(const ir::Kernel& kernel, int members) {
  ir::Kernel batch{.threads = kernel.threads, .subgroup_size = kernel.subgroup_size};
  const auto emit = [&](Op op, Type type, std::array<int32_t, 4> args, uint64_t immediate = 0) {
    batch.body.push_back({immediate, args, op, type});
    return static_cast<int32_t>(batch.body.size()) - 1;
  };
  constexpr std::array<int32_t, 4> kNone = {-1, -1, -1, -1};
  std::vector<Type> types = kernel.parameters;
  types.insert(types.begin(), Type::U32);

  const int32_t group = emit(Op::GroupId, Type::U32, kNone);
  std::vector<int32_t> chosen(types.size());
  for (int member = 0; member < members; ++member) {
    int32_t reached = -1;
    for (size_t i = 0; i < types.size(); ++i) {
      const int32_t own = emit(Op::Parameter, types[i], kNone, batch.parameters.size());
      batch.parameters.push_back(types[i]);
      if (member > 0 && i == 0) reached = emit(Op::LessEqual, Type::Bool, {own, group, -1, -1});
      chosen[i] = member == 0 ? own : emit(Op::Select, types[i], {reached, own, chosen[i], -1});
    }
  }
  const int32_t own_group = emit(Op::Sub, Type::U32, {group, chosen[0], -1, -1});

  std::vector<int32_t> renumbered;
  for (auto [immediate, args, op, type, unused] : kernel.body) {
    for (int32_t& arg : args) arg = arg < 0 ? arg : renumbered[arg];
    renumbered.push_back(op == Op::GroupId     ? own_group
                         : op == Op::Parameter ? chosen[immediate + 1]
                                               : emit(op, type, args, immediate));
  }
  ir::verify(batch);
  const Digest parts[] = {kernel.digest, digest_of(std::as_bytes(std::span(batch.body)))};
  batch.digest = digest_of(std::as_bytes(std::span(parts)));
  return batch;
}

/// Launches of one kernel in one wave.
struct Family {
  const ir::Kernel* source = nullptr;
  int capacity = 0;
  std::vector<Scheduled*> members;
};

std::vector<Family> families_in(Wave& wave, const Capabilities& capabilities) {
  std::vector<Family> families;
  for (Scheduled& launch : wave) {
    if (!launch.source || launch.dispatch.bytes > kMostBytes) continue;
    auto family = std::ranges::find(families, launch.source->digest,
                                    [](const Family& each) { return each.source->digest; });
    if (family == families.end()) family = families.insert(family, {launch.source.get()});
    family->members.push_back(&launch);
  }
  std::erase_if(families, [](const Family& each) { return each.members.size() < kFewestMembers; });
  for (Family& family : families) family.capacity = capacity_of(*family.source, capabilities);
  std::erase_if(families, [](const Family& each) { return each.capacity < kFewestMembers; });
  return families;
}

/// Puts the joint launch in place of the first member, and leaves the others without a kernel.
void join(std::span<Scheduled* const> members, int capacity,
          const runtime::CompiledKernel* kernel) {
  runtime::Dispatch& first = members[0]->dispatch;
  runtime::Dispatch joint{kernel, text("{} and {} more", first.name, members.size() - 1), 0};
  for (size_t i = 0; i < capacity; ++i) {
    // Spare places start past the last workgroup.
    runtime::Dispatch& member = i < members.size() ? members[i]->dispatch : first;
    joint.arguments.push_back({.value = joint.groups});
    joint.arguments.insert(joint.arguments.end(), member.arguments.begin(), member.arguments.end());
    if (i >= members.size()) continue;
    joint.groups += member.groups;
    joint.flops += member.flops;
    joint.bytes += member.bytes;
    member.kernel = nullptr;
  }
  first = std::move(joint);
}

}  // namespace

void join_in_batches(runtime::Gpu& gpu, std::vector<Wave>& waves) {
  std::vector<Family> families;
  for (Wave& wave : waves) {
    if (wave.size() < kFewestMembers) continue;
    std::ranges::move(families_in(wave, gpu.capabilities()), std::back_inserter(families));
  }
  if (families.empty()) return;

  std::unordered_map<Digest, ir::Kernel, Digest::Hash> batches;
  std::vector<const ir::Kernel*> kernels;
  for (const Family& family : families) {
    const auto [batch, is_new] = batches.try_emplace(family.source->digest);
    if (is_new) batch->second = batch_of(*family.source, family.capacity);
    kernels.push_back(&batch->second);
  }
  std::string refusal;
  const std::vector<const runtime::CompiledKernel*> compiled = gpu.compile(kernels, refusal);
  for (size_t i = 0; i < families.size(); ++i) {
    std::span<Scheduled* const> rest = families[i].members;
    while (compiled[i] && rest.size() > 1) {
      const size_t count = std::min<size_t>(rest.size(), families[i].capacity);
      join(rest.first(count), families[i].capacity, compiled[i]);
      rest = rest.subspan(count);
    }
  }
  for (Wave& wave : waves) {
    std::erase_if(wave, [](const Scheduled& launch) {
      return !launch.dispatch.kernel && !launch.dispatch.call;
    });
  }
}

}  // namespace anydnn::graph
