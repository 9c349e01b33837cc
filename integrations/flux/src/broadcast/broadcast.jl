# Broadcasting and `map`. The tree of a broadcast is walked without specialising on it, so a new
# expression costs Julia little to compile.

struct DeviceStyle <: Broadcast.AbstractArrayStyle{Any} end

DeviceStyle(::Val) = DeviceStyle()
Broadcast.BroadcastStyle(::Type{<:AnyDeviceArray}) = DeviceStyle()

function find_device(@nospecialize(tree::Broadcasted))
    arguments = getfield(tree, :args)
    for i in 1:nfields(arguments)
        found = find_device(getfield(arguments, i))
        found === nothing || return found
    end
    return nothing
end

Base.@nospecializeinfer function visit(trace::Trace, @nospecialize(tree::Broadcasted))
    arguments = getfield(tree, :args)
    values = Any[visit(trace, getfield(arguments, i)) for i in 1:nfields(arguments)]
    return evaluate(trace, getfield(tree, :f), values)
end
function visit(trace::Trace, x::AbstractArray{T, N}) where {T, N}
    N == 0 && find_device(x) === nothing && return x[]
    return Traced{T}(trace, tensor(trace.scope, x))
end
visit(trace::Trace, x::Tuple) = visit(trace, DeviceArray(collect(x); trace.scope.device))
visit(::Trace, x::Ref) = x[]
visit(::Trace, x::Tuple{Any}) = x[1]
visit(::Trace, x) = x

"Traces a broadcast. The result is a number if no element goes into it."
Base.@nospecializeinfer function trace_tree(scope::Scope, @nospecialize(tree::Broadcasted))
    random_state = copy(Random.default_rng())
    result = visit(Trace(scope), tree)
    random_state == Random.default_rng() || throw(TraceError(tree.f, DRAWS_RANDOM))
    return result
end

"A traced value or a number as a tensor that broadcasts to `dims`."
function tensor(scope::Scope, x, ::Type{T}, dims::Dims) where {T}
    value = Traced{T}(x isa Traced ? x : convert(T, x))
    return is_constant(value) ? op"full"(reverse(dims), value.constant, T, scope) : tensor(value)
end

"The same, in exactly that size and in memory of its own."
function fresh_tensor(scope::Scope, x, ::Type{T}, dims::Dims{N}) where {T, N}
    t = tensor(scope, x, T, dims)
    info = describe(t)
    fits = info.rank == N && size(info, Val(N)) == dims
    is_input = x isa Traced && t.pointer == x.pointer && !is_fresh(x)
    return fits && !is_input ? t : op"clone"(expand(t, dims))
end

function materialise(
    @nospecialize(tree::Broadcasted),
    ::Type{Inferred},
    dims::Dims{N},
) where {Inferred, N}
    return scoped(find_device(tree)::Device) do scope
        value = trace_tree(scope, tree)
        # Julia's own result type where it can infer one, else the one that the paths promote to.
        is_known = isconcretetype(Inferred) && Inferred <: Element
        T = storable(is_known ? Inferred : element_type(lift(value)), scope.device)
        t = fresh_tensor(scope, value, T, dims)::Tensor
        N == 0 ? read_element(T, t) : DeviceArray{T, N}(t)
    end
end

function Base.copy(tree::Broadcasted{DeviceStyle})
    return materialise(tree, Broadcast.combine_eltypes(tree.f, tree.args), size(tree))
end

function materialise!(x::AbstractArray{T}, @nospecialize(tree::Broadcasted)) where {T}
    scoped(find_device(x, tree)::Device) do scope
        t = tensor(scope, trace_tree(scope, tree), T, size(x))::Tensor
        # Julia lets the arguments have further dimensions of length 1.
        assign!(x, ndims(t) > ndims(x) ? reshape(t, size(t)[1:ndims(x)]) : t)
    end
    return x
end

function Broadcast.materialize!(::DeviceStyle, x, tree::Broadcasted)
    foreach(argument -> Broadcast.check_broadcast_axes(axes(x), argument), tree.args)
    return materialise!(x, tree)
end
Base.copyto!(x::AbstractArray, tree::Broadcasted{DeviceStyle}) = Broadcast.materialize!(x, tree)

function Base.similar(tree::Broadcasted{DeviceStyle}, ::Type{T}, axes) where {T}
    on = find_device(tree)
    return DeviceArray{storable(T, on)}(undef, map(length, axes); device = on)
end

function mapped(f, arrays...)
    allequal(size, arrays) ||
        throw(DimensionMismatch("the arrays have different sizes: $(map(size, arrays))"))
    return instantiate(broadcasted(f, arrays...))
end

function Base.map(f, x::OnDevice, others::AbstractArray...)
    result = copy(mapped(f, x, others...))
    return ndims(x) == 0 ? DeviceArray(fill(result); device = device(x)) : result
end
function Base.map!(f, y::OnDevice, x::AbstractArray, others::AbstractArray...)
    return copyto!(y, mapped(f, x, others...))
end
