# Copies in another order. Base's `cat`, `stack` and the like need only `setindex!` and `copyto!`.

function Base.permutedims(x::OnDevice{T, N}, order) where {T, N}
    length(order) == N && isperm(order) ||
        throw(ArgumentError("$order is no permutation of $N dimensions"))
    return compute(t -> op"contiguous"(op"clone"(permute(t, order))), DeviceArray{T, N}, x)
end

function Base.permutedims!(target::DeviceArray, x::OnDevice, order)
    result = permutedims(x, order)
    size(result) == size(target) ||
        throw(DimensionMismatch("cannot permute $(size(x)) by $order into $(size(target))"))
    return copyto!(target, result)
end

function Base.reverse(x::DeviceArray{T, N}; dims = :) where {T, N}
    dims isa Colon ||
        all(in(1:N), dims) ||
        throw(ArgumentError("cannot reverse dimensions $dims of $N"))
    along = reduced_dimensions(dims, N)
    return isempty(along) ? copy(x) : compute(t -> op"flip"(t, -along), DeviceArray{T, N}, x)
end
Base.reverse!(x::DeviceArray; dims = :) = copyto!(x, reverse(x; dims))

function Base.circshift!(
    target::DeviceArray,
    x::DeviceArray,
    shifts::Tuple{Integer, Vararg{Integer}},
)
    along = 1:min(length(shifts), ndims(x))
    return copyto!(target, compute(t -> op"roll"(t, shifts[along], -along), x))
end

function repeated(t::Tensor, inner, outer)
    inner, outer = Tuple(something(inner, ())), Tuple(something(outer, ()))
    any(<(0), (inner..., outer...)) && throw(ArgumentError("cannot repeat $inner and $outer times"))
    N = max(ndims(t), length(inner), length(outer))
    dims = (size(t)..., ntuple(Returns(1), N - ndims(t))...)
    t = reshape(t, dims)
    for (d, count) in enumerate(inner)
        stretched = (dims[1:d - 1]..., count, dims[d:end]...)
        dims = Base.setindex(dims, dims[d] * count, d)
        t = reshape(expand(op"unsqueeze"(t, -d), stretched), dims)
    end
    return op"repeat"(t, [get(outer, d, 1) for d in N:-1:1])
end

Base.repeat(x::AnyDeviceArray; inner = (), outer = ()) = compute(t -> repeated(t, inner, outer), x)

function sorted(x::DeviceArray, dims::Integer, rev::Bool)
    1 <= dims <= ndims(x) || throw(ArgumentError("cannot sort dimension $dims of $(ndims(x))"))
    return compute(t -> outputs(Val(2), op"sort", t, -dims, rev), x)
end

Base.sort(x::DeviceArray; dims, rev = false) = sorted(x, dims, rev)[1]
Base.sort(x::DeviceVector; rev = false) = sorted(x, 1, rev)[1]
Base.sort!(x::DeviceArray; options...) = copyto!(x, sort(x; options...))
Base.sortperm(x::DeviceVector; rev = false) = sorted(x, 1, rev)[2] .+ 1
