"NNlib's functions and their gradients, as the library's operations."
module AnyDNNNNlibExt

using AnyDNN: AnyDNN, @elementwise, @op_str, AnyDeviceArray, DeviceArray, OnDevice, Scope, Tensor
using AnyDNN: Element, assign!, backward, cast, compute, outputs, pullback, scoped, tensor
using ChainRulesCore: ChainRulesCore, NoTangent, unthunk
using NNlib: NNlib, DenseConvDims, PoolDims
using Random: AbstractRNG

"The rule for `f` of `x`, in a call with constant arguments `before` and `after` it."
function rule(f, x; before = 0, after = 0)
    y, back = pullback(f, x)
    none(count) = ntuple(Returns(NoTangent()), count)
    return y, dy -> (none(1 + before)..., back(unthunk(dy))..., none(after)...)
end

include("activations.jl")
include("spatial.jl")
include("gathering.jl")
include("products.jl")

end
