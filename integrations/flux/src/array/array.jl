# The array, and its views.

"""
    DeviceArray(x; device = AnyDNN.device())
    DeviceArray{T}(x; device)
    DeviceArray{T}(undef, dims...; device)

A mutable array in a device's memory. `Array(x)` copies one back. Work on it is recorded, fused, and
run when a value is read.
"""
mutable struct DeviceArray{T, N} <: AbstractArray{T, N}
    handle::Handle
    const size::Dims{N}

    DeviceArray{T, N}(handle::Handle, size::Dims{N}) where {T, N} = new{T, N}(handle, size)
end

const DeviceVector{T} = DeviceArray{T, 1}
const DeviceMatrix{T} = DeviceArray{T, 2}

"Keeps a tensor past its scope. No other array may share its memory, unless `base` names it."
function DeviceArray{T, N}(t::Tensor, base = nothing) where {T, N}
    info = describe(t)
    @assert info.dtype == dtype(T) && info.rank == N
    return DeviceArray{T, N}(Handle(detach(t), t.scope.device, info, base), size(info, Val(N)))
end
DeviceArray(t::Tensor) = DeviceArray{eltype(t), ndims(t)}(t)

function DeviceArray{T, N}(
    ::UndefInitializer,
    dims::NTuple{N, Integer};
    device = device(),
) where {T, N}
    return scoped(AnyDNN.device(device)) do scope
        DeviceArray{T, N}(op"empty"(reverse(dims), dtype(T), scope))
    end
end
DeviceArray{T}(::UndefInitializer, dims::NTuple{N, Integer}; options...) where {T, N} = DeviceArray{
    T,
    N,
}(undef, dims; options...)
function (A::Type{<:DeviceArray})(::UndefInitializer, dims::Integer...; options...)
    return A(undef, dims; options...)
end

Base.size(x::DeviceArray) = x.size
Base.IndexStyle(::Type{<:DeviceArray}) = IndexLinear()
Base.sizeof(x::DeviceArray) = length(x) * sizeof(eltype(x))

function Base.similar(x::DeviceArray, ::Type{T}, dims::Dims{N}) where {T, N}
    return DeviceArray{storable(T, device(x)), N}(undef, dims; device = device(x))
end

device(x::DeviceArray) = x.handle.device
tensor(scope::Scope, x::DeviceArray) = tensor(scope, x.handle)

const SETTLING = ReentrantLock()

"""
The handle that views of `x` depend on. Results may lie in memory in any order (convolutions give
channels first), but `reshape` must alias. So an array turns column-major before its first view.
"""
function view_base!(scope::Scope, x::DeviceArray)
    x.handle.base === nothing || return x.handle.base
    if !x.handle.is_contiguous
        @lock SETTLING x.handle.is_contiguous ||
            (x.handle = Handle(op"contiguous"(tensor(scope, x))))
    end
    return x.handle
end

function Base.reshape(x::DeviceArray{T}, dims::Dims{N}) where {T, N}
    dims === size(x) && return x
    prod(dims) == length(x) ||
        throw(DimensionMismatch("an array of size $(size(x)) cannot be reshaped to $dims"))
    return scoped(device(x)) do scope
        base = view_base!(scope, x)
        source = tensor(scope, x)
        result = reshape(source, dims)
        aliases = describe(result).storage_id == describe(source).storage_id
        aliases ? DeviceArray{T, N}(result, base) : Base.ReshapedArray(x, dims, ())
    end
end

is_strided(::Union{Integer, AbstractUnitRange{<:Signed}}) = true
is_strided(index::StepRange) = step(index) > 0
is_strided(_) = false

function Base.unsafe_view(x::DeviceArray{T}, indices::Vararg{Base.ViewIndex, K}) where {T, K}
    all(is_strided, indices) || return SubArray(x, indices)
    View = DeviceArray{T, length(Base.index_dimsum(indices...))}
    return scoped(device(x)) do scope
        base = view_base!(scope, x)
        View(take(tensor(scope, x), size(x), indices), base)
    end
end
