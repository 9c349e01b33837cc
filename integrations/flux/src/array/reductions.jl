# Reductions and scans.

reduction(
    ::Union{typeof(+), typeof(Base.add_sum), typeof(Base.FastMath.add_fast)},
    ::Type,
) = op"sum"
reduction(
    ::Union{typeof(*), typeof(Base.mul_prod), typeof(Base.FastMath.mul_fast)},
    ::Type,
) = op"prod"
reduction(::Union{typeof(max), typeof(Base.FastMath.max_fast)}, ::Type) = op"amax"
reduction(::Union{typeof(min), typeof(Base.FastMath.min_fast)}, ::Type) = op"amin"
reduction(::typeof(&), ::Type{Bool}) = op"all"
reduction(::typeof(|), ::Type{Bool}) = op"any"
reduction(_, ::Type) = nothing

"The type of a reduction by `op`. Sums of UInt8 are Int64, since a device has no UInt64."
function reduced_type(op, ::Type{T}) where {T}
    R = typeof(Base.reduce_first(op, zero(T)))
    return R === UInt64 ? Int64 : R
end

"The distinct dimensions of an array of rank `N` that `dims` names."
reduced_dimensions(::Colon, N::Int) = collect(1:N)
function reduced_dimensions(dims, N::Int)
    all(>(0), dims) || throw(ArgumentError("dimensions must be at least 1, got $dims"))
    return [d for d in 1:N if d in dims]
end

"Reduces by any associative function, joining neighbours until one element is left."
function reduce_in_pairs(trace::Trace, op, x::Traced, dim::Int)
    while (count = size(tensor(x))[dim]) > 1
        part(range) = typeof(x)(trace, take_along(tensor(x), -dim, range, ()))
        left = part(1:2:count - 1)
        joined = evaluate(trace, op, Any[left, part(2:2:count)])
        T = element_type(joined)
        t = fresh_tensor(trace.scope, joined, T, size(tensor(left)))
        isodd(count) && (t = op"cat"(-dim, t, tensor(Traced{T}(part(count:count)))))
        x = Traced{T}(trace, t)
    end
    return x
end

Base.@nospecializeinfer function reduce_tree(
    scope::Scope,
    @nospecialize(op),
    @nospecialize(tree::Broadcasted),
    size::Dims,
    dims::Vector{Int},
    @nospecialize(init),
)
    elements = lift(trace_tree(scope, tree))
    T = reduced_type(op, element_type(elements))
    t = expand(tensor(scope, elements, T, size), size)
    trace, operation = Trace(scope), reduction(op, T)
    if operation === nothing || isempty(dims)
        result = foldl(
            (x, dim) -> reduce_in_pairs(trace, op, x, dim),
            dims;
            init = Traced{T}(trace, t),
        )
        result = typeof(result)(trace, op"clone"(tensor(result)))
    else
        result = Traced{T}(trace, cast(operation(t, -dims, true), T))
    end
    init === nothing && return tensor(result)
    result = evaluate(trace, op, Any[init, result])
    return fresh_tensor(
        scope,
        result,
        element_type(result),
        ntuple(d -> d in dims ? 1 : size[d], length(size)),
    )
end

function reduce_tree(op, tree::Broadcasted; dims = :, options...)
    on = find_device(tree)::Device
    if length(tree) == 0
        # Base knows the neutral elements, and when there are none
        nothing_to_read = Array{Broadcast.combine_eltypes(tree.f, tree.args)}(undef, size(tree))
        result = reduce(op, nothing_to_read; dims, options...)
        return dims isa Colon ? result : DeviceArray(result; device = on)
    end
    init = get(options, :init, nothing)
    along = reduced_dimensions(dims, ndims(tree))
    result = scoped(on) do scope
        t = reduce_tree(scope, op, tree, size(tree), along, dims isa Colon ? nothing : init)::Tensor
        dims isa Colon ? read_element(eltype(t), t) : DeviceArray(t)
    end
    return dims isa Colon && init !== nothing ? op(init, result) : result
end

Base.mapreduce(f, op, x::AnyDeviceArray; options...) = reduce_tree(op, mapped(f, x); options...)
function Base.mapreduce(
    f,
    op,
    x::AnyDeviceArray,
    y::AbstractArray,
    others::AbstractArray...;
    options...,
)
    return reduce_tree(op, mapped(f, x, y, others...); options...)
end
function Base.mapreduce(f, op, tree::Broadcasted{DeviceStyle}; options...)
    return reduce_tree(op, instantiate(broadcasted(f, tree)); options...)
end

function Base.mapreducedim!(f, op, result::AnyDeviceArray, x::OnDevice)
    Base.check_reducedims(result, x)
    isempty(x) && return result
    dims = [d for d in 1:ndims(x) if size(result, d) == 1]
    return result .= op.(result, mapreduce(f, op, x; dims))
end

const Reducible = Union{AnyDeviceArray, Broadcasted{DeviceStyle}}

Base._any(f, x::Reducible, ::Colon) = mapreduce(f, |, x; init = false)::Bool
Base._all(f, x::Reducible, ::Colon) = mapreduce(f, &, x; init = true)::Bool
Base._count(f, x::OnDevice, ::Colon, init) = mapreduce(f, Base.add_sum, x; init)
Base._count(f, x::OnDevice, dims, init) = mapreduce(f, Base.add_sum, x; dims, init)
Base.in(value::Number, x::DeviceArray) = any(==(value), x)
Base._extrema(f, x::AnyDeviceArray, ::Colon) = (minimum(f, x), maximum(f, x))

# With `dims`, the indices are `CartesianIndex`es, which only the host can hold.
for (find, extreme) in (:findmax => :maximum, :findmin => :minimum)
    @eval function Base.$find(x::AnyDeviceArray; dims = :)
        best = $extreme(x; dims)
        candidates = broadcasted(x, best, LinearIndices(x)) do value, wanted, position
            value == wanted || isnan(value) ? position : typemax(Int)
        end
        found = mapreduce(identity, min, candidates; dims)
        return best, keys(x)[dims isa Colon ? found : Array(found)]
    end
end

for (f, op, operation) in (
        (:cumsum, Base.add_sum, op"cumsum"),
        (:cumprod, Base.mul_prod, op"cumprod"),
    )
    @eval function Base.$f(
        x::DeviceArray{T, N};
        dims::Integer = N == 1 ? 1 : throw(UndefKeywordError(:dims)),
    ) where {T, N}
        R = reduced_type($op, T)
        isempty(reduced_dimensions(dims, N)) && return DeviceArray{R}(x)
        return compute(t -> $operation(cast(t, R), -dims), DeviceArray{R, N}, x)
    end
    @eval Base.$(Symbol(f, :!))(y::DeviceArray, x::DeviceArray; options...) = y .= $f(x; options...)
end
