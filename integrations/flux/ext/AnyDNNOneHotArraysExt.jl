module AnyDNNOneHotArraysExt

using AnyDNN: AnyDNN, @op_str, DeviceArray, DeviceStyle, OnDevice, Scope, compute, tensor
using OneHotArrays: OneHotArrays, OneHotArray
import Adapt

const DeviceOneHot = OneHotArray{<:Any, <:Any, <:Any, <:DeviceArray}
const AnyOneHot = Union{DeviceOneHot, Base.ReshapedArray{Bool, <:Any, <:DeviceOneHot}}

AnyDNN.find_device(x::DeviceOneHot) = AnyDNN.device(x.indices)
Broadcast.BroadcastStyle(::Type{<:AnyOneHot}) = DeviceStyle()

function AnyDNN.tensor(scope::Scope, x::DeviceOneHot)
    return op"eq"(op"unsqueeze"(tensor(scope, x.indices), -1), tensor(scope, 1:x.nlabels))
end

on_host(x::AnyOneHot) = Adapt.adapt(Array, x)

Base.copyto!(
    target::Array{T, N},
    x::OneHotArray{<:Any, <:Any, N, <:DeviceArray},
) where {T, N} = copyto!(target, on_host(x))
Base.collect(x::DeviceOneHot) = collect(on_host(x))
Base.print_array(io::IO, x::AnyOneHot) = Base.print_array(io, on_host(x))
Base.show(io::IO, x::AnyOneHot) = show(io, on_host(x))
Base.mapreduce(f, op, x::DeviceOneHot; options...) = mapreduce(f, op, DeviceArray(x); options...)

function OneHotArrays.onehotbatch(
    data::DeviceArray{<:Integer},
    labels::AbstractUnitRange{<:Integer},
)
    for value in (isempty(data) ? () : extrema(data))
        value in labels || error("Value $value not found in labels")
    end
    return OneHotArray(data .+ (1 - Int(first(labels))), length(labels))
end

winners(x::DeviceOneHot) = x.indices
winners(x::AbstractArray) = compute(t -> op"add"(op"argmax"(t, -1, false), 1), x)

"Labels that are a range of integers stay on the device. Any others give an array on the host."
function coldest(x, labels)
    length(labels) == size(x, 1) ||
        throw(DimensionMismatch("onecold got $(length(labels)) labels for $(size(x, 1)) classes"))
    labels isa OrdinalRange{<:Signed} || return map(i -> labels[i], Array(winners(x)))
    return first(labels) .+ (winners(x) .- 1) .* step(labels)
end

OneHotArrays.onecold(x::Union{OnDevice, DeviceOneHot}, labels = 1:size(x, 1)) = coldest(x, labels)
function OneHotArrays.onecold(x::OnDevice{<:Any, 1}, labels = 1:length(x))
    return OneHotArrays.onecold(Array(x), labels)
end

end
