"Gradients for `compute`, and for Base's functions whose own rules read single elements."
module AnyDNNChainRulesExt

using AnyDNN: AnyDNN, AnyDeviceArray, DeviceArray, any_tensor, compute, place!, pullback, scoped
using ChainRulesCore:
    ChainRulesCore,
    @non_differentiable,
    AbstractZero,
    NoTangent,
    ZeroTangent,
    unthunk
import ChainRules

ChainRulesCore.is_inplaceable_destination(::DeviceArray{<:AbstractFloat}) = true

@non_differentiable AnyDNN.device(::Any...)
@non_differentiable AnyDNN.synchronize(::Any...)

given(dy) = (dy = unthunk(dy)) isa AbstractZero ? nothing : dy

function ChainRulesCore.rrule(::typeof(compute), f::Function, arrays...)
    y, back = pullback(f, arrays...)
    function compute_pullback(Δ)
        dy = unthunk(Δ)
        gradients = y isa Tuple ? back((given(dy[i]) for i in eachindex(y))...) : back(given(dy))
        return (NoTangent(), NoTangent(), map(dx -> something(dx, ZeroTangent()), gradients)...)
    end
    return y, compute_pullback
end

function ChainRules.∇getindex!(dx::DeviceArray, dy, indices...)
    values = dy isa Number ? fill(dy) : dy
    scoped(scope -> place!(dx, any_tensor(scope, values), indices; add = true), AnyDNN.device(dx))
    return dx
end
function ChainRules.∇getindex!(dx::DeviceArray, dy, indices::Integer...)
    view(dx, indices...) .+= dy
    return dx
end

# The generic rule gives an array on the host for one element.
function ChainRules.∇getindex(x::DeviceArray, dy::Number, indices...)
    dx = fill!(similar(x, float(eltype(x))), 0)
    return ChainRules.∇getindex!(dx, dy, Base.to_indices(x, indices)...)
end

function ChainRulesCore.rrule(::Type{A}, x::AbstractArray; options...) where {A <: DeviceArray}
    back(dy) = (NoTangent(), x isa AnyDeviceArray ? unthunk(dy) : collect(unthunk(dy)))
    return A(x; options...), back
end

end
