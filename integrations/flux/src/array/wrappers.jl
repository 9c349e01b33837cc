# Reading and writing through Julia's lazy wrappers, such as `x'` and `view(x, [3, 1])`.

const Rearranged{T, N, P} = Union{
    SubArray{T, N, P},
    Base.ReshapedArray{T, N, P},
    PermutedDimsArray{T, N, <:Any, <:Any, P},
}
const WrappedOnce = Union{
    DeviceArray,
    Rearranged{<:Any, <:Any, <:DeviceArray},
    AdjOrTrans{<:Any, <:DeviceArray},
}

"A device array in up to two wrappers, the outer of which is no transpose."
const OnDevice{T, N} = Union{DeviceArray{T, N}, Rearranged{T, N, <:WrappedOnce}}
const AnyDeviceArray{T} = Union{OnDevice{T}, AdjOrTrans{T, <:WrappedOnce}}

"The device of the first of the arguments that has one, or `nothing`."
find_device(x::DeviceArray) = device(x)
find_device(x::AbstractArray) = parent(x) === x ? nothing : find_device(parent(x))
find_device(_) = nothing
find_device(x, rest...) = @something(find_device(x), find_device(rest...), Some(nothing))

device(x::AbstractArray) = @something find_device(x) throw(not_on_device(x))

function not_on_device(x)
    return ArgumentError(
        "a $(summary(x)) is on the host, and cannot be combined with arrays on a device. " *
            "Move it with `gpu` or `DeviceArray`.",
    )
end

permutation(::PermutedDimsArray{<:Any, <:Any, order}) where {order} = order

"Arrays that hold no memory, such as ranges, are uploaded where they are used."
function tensor(scope::Scope, x::AbstractArray{T}) where {T}
    find_device(x) === nothing || throw(ArgumentError("a device cannot read a $(summary(x))"))
    isbits(x) || throw(not_on_device(x))
    return upload(scope, Array{storable(T, scope.device)}(x))
end
function tensor(scope::Scope, x::AbstractUnitRange{T}) where {T <: Signed}
    return op"arange"(first(x), first(x) + length(x), 1, T, scope)
end
tensor(scope::Scope, x::LinearIndices) = reshape(tensor(scope, 1:length(x)), size(x))
tensor(scope::Scope, x::SubArray) = take(tensor(scope, parent(x)), size(parent(x)), x.indices)
tensor(scope::Scope, x::Base.ReshapedArray) = reshape(tensor(scope, parent(x)), size(x))
tensor(scope::Scope, x::PermutedDimsArray) = permute(tensor(scope, parent(x)), permutation(x))
function tensor(scope::Scope, x::AdjOrTrans{<:Any, <:AbstractVector})
    return op"unsqueeze"(tensor(scope, parent(x)), -1)
end
function tensor(scope::Scope, x::AdjOrTrans{<:Any, <:AbstractMatrix})
    return op"transpose"(tensor(scope, parent(x)), -1, -2)
end

"Writes a tensor, broadcast and cast, over `x`. They may overlap."
assign!(x::DeviceArray, t::Tensor) = op"copy_"(tensor(t.scope, x), t)
assign!(x::SubArray, t::Tensor) = place!(parent(x), expand(t, size(x)), x.indices)
function assign!(x::Base.ReshapedArray, t::Tensor)
    return assign!(parent(x), reshape(expand(t, size(x)), size(parent(x))))
end
function assign!(x::PermutedDimsArray, t::Tensor)
    return assign!(parent(x), permute(expand(t, size(x)), invperm(permutation(x))))
end
function assign!(x::AdjOrTrans, t::Tensor)
    return assign!(parent(x), reshape(op"transpose"(expand(t, size(x)), -1, -2), size(parent(x))))
end
function assign!(x::AbstractArray, t::Tensor)
    # Any other type or layout goes through Julia's own conversion, which checks for lost values.
    buffer = x isa Array{eltype(t)} ? x : Array{eltype(t)}(undef, size(x))
    download!(buffer, expand(t, size(x)))
    return buffer === x ? x : copyto!(x, buffer)
end
