# Indexing. Base converts and checks the indices, and then calls the methods here.

"""
    allowscalar(f)

Runs `f` with indexing of single elements allowed. Each read waits for the device.
"""
allowscalar(f) = task_local_storage(f, :anydnn_allows_scalars, true)

function check_scalar_indexing()
    get(task_local_storage(), :anydnn_allows_scalars, false) && return nothing
    # What GPUArraysCore's `@allowscalar` sets, which other packages use.
    string(get(task_local_storage(), :ScalarIndexing, "")) == "ScalarAllowed" && return nothing
    return error(
        """
        Scalar indexing of a DeviceArray is not allowed: each element would wait for the device.
        A function without a method for devices does this, as does mixing in an array from the host.
        Use `Array(x)`, or wrap the code in `AnyDNN.allowscalar() do ... end`.""",
    )
end

function Base.getindex(x::DeviceArray{T}, i::Int) where {T}
    checkbounds(x, i)
    ndims(x) == 0 || check_scalar_indexing()
    return scoped(device(x)) do scope
        read_element(T, take(tensor(scope, x), size(x), Tuple(CartesianIndices(x)[i])))
    end
end

function Base.setindex!(x::DeviceArray, value, i::Int)
    checkbounds(x, i)
    ndims(x) == 0 || check_scalar_indexing()
    fill!(view(x, CartesianIndices(x)[i]), value)
    return x
end

function Base.checkindex(
    ::Type{Bool},
    axis::AbstractUnitRange,
    index::DeviceArray{<:Union{Signed, UInt8}},
)
    return all(i -> first(axis) <= i <= last(axis), index)
end

Base.collect(index::Base.LogicalIndex{Int, <:AnyDeviceArray}) = findall(vec(index.mask))
Base.collect(index::Base.LogicalIndex{<:CartesianIndex, <:AnyDeviceArray}) = findall(index.mask)

function Base.findall(mask::OnDevice{Bool})
    found = compute(DeviceVector{Int}, mask) do t
        note_flush(t.scope.device)
        op"add"(op"reshape"(op"nonzero"(reshape(t, (length(mask),)), nothing, 0), (-1,)), 1)
    end
    return ndims(mask) == 1 ? found : CartesianIndices(mask)[Array(found)]
end
Base.findall(f::Function, x::DeviceArray) = findall(f.(x))
Base.findall(f::Base.Fix2{typeof(in)}, x::DeviceArray) = findall(f.(x))
Base.filter(f, x::DeviceArray) = x[f.(x)]

function Base.findfirst(f::Function, x::DeviceArray)
    found = mapreduce(
        (v, i) -> f(v) ? i : typemax(Int),
        min,
        x,
        LinearIndices(x);
        init = typemax(Int),
    )
    return found == typemax(Int) ? nothing : keys(x)[found]
end

"Positions from 0, as a vector, in the dimensions `covered` taken as one."
function positions(scope::Scope, index::Base.LogicalIndex, covered)
    return positions(scope, collect(index), covered)
end
function positions(scope::Scope, index::AbstractArray{<:CartesianIndex}, covered)
    return positions(scope, LinearIndices(covered)[index], covered)
end
function positions(scope::Scope, index::AbstractArray{<:Integer}, _)
    t = find_device(index) === nothing ?
        upload(scope, convert(Array{Int}, index)) :
        tensor(scope, index)
    return op"sub"(reshape(cast(t, Int), (length(index),)), 1)
end

"The dimensions that each index covers. The last takes all that remain."
function covered_dimensions(dims::Dims, indices::Tuple)
    count = length(Base.index_ndims(indices[1]))
    length(indices) == 1 && length(dims) >= count && return (dims,)
    own = ntuple(d -> get(dims, d, 1), count)
    return (own, covered_dimensions(dims[count + 1:end], Base.tail(indices))...)
end
covered_dimensions(::Dims, ::Tuple{}) = ()

take_along(t::Tensor, dim, index::Integer, _) = op"select"(t, dim, index - 1)
take_along(t::Tensor, _, ::Base.Slice, _) = t
function take_along(t::Tensor, dim, index::AbstractArray, covered)
    is_strided(index) || return op"index_select"(t, dim, positions(t.scope, index, covered))
    isempty(index) && return op"slice"(t, dim, 0, 0, 1)
    return op"slice"(t, dim, first(index) - 1, last(index), step(index))
end

"`t[indices...]` for a tensor of size `dims`. With one strided index a dimension, it is a view."
function take(t::Tensor, dims::Dims, indices::Tuple)
    one_each = length(indices) == length(dims) && all(i -> eltype(i) <: Integer, indices)
    covered = one_each ? map(tuple, dims) : covered_dimensions(dims, indices)
    one_each || (t = reshape(t, map(prod, covered)))
    for d in length(indices):-1:1
        t = take_along(t, -d, indices[d], covered[d])
    end
    return all(i -> ndims(i) == 1 || i isa Integer, indices) ? t : reshape(t, index_size(indices))
end

index_size(indices::Tuple) = map(length, Base.index_shape(indices...))

"Writes a tensor over `x[indices...]`, or adds it there, once for each time that an index names it."
function place!(x::AbstractArray, values::Tensor, indices::Tuple; add = false)
    scope = values.scope
    values = cast(reshape(values, index_size(indices)), eltype(x))
    if x isa DeviceArray && all(is_strided, indices)
        return (add ? op"add_" : op"copy_")(tensor(scope, view(x, indices...)), values)
    end
    count = (prod(index_size(indices)),)
    places = reshape(
        take(reshape(tensor(scope, 0:length(x) - 1), size(x)), size(x), indices),
        count,
    )
    flat = reshape(tensor(scope, x), (length(x),))
    updated = (add ? op"scatter_add" : op"scatter")(flat, 0, places, reshape(values, count))
    return assign!(x, reshape(updated, size(x)))
end

const Index = Union{Real, AbstractArray}

function Base._unsafe_getindex(
    ::IndexStyle,
    x::AnyDeviceArray{T},
    indices::Vararg{Index, K},
) where {T, K}
    N = length(Base.index_dimsum(indices...))
    return compute(t -> op"clone"(take(t, size(x), indices)), DeviceArray{T, N}, x)
end

function Base._unsafe_setindex!(::IndexStyle, x::AnyDeviceArray, values, indices::Index...)
    Base.setindex_shape_check(values, Base.index_lengths(indices...)...)
    scoped(scope -> place!(x, any_tensor(scope, values), indices), device(x))
    return x
end
