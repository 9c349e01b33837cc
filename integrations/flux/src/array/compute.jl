# Running a function of tensors on arrays, with or without its gradient.

optional_tensor(scope::Scope, x::AbstractArray) = tensor(scope, x)
optional_tensor(::Scope, ::Nothing) = nothing

keep(t::Tensor) = DeviceArray(t)
keep(ts::Tuple) = map(keep, ts)

"""
    compute(f, arrays...)

Calls `f` on the arrays' tensors, and returns its new tensor, or its tuple of them, as arrays. An
array may be `nothing`. Differentiating it goes through [`pullback`](@ref).
"""
function compute(f::F, arrays::Vararg{Any, N}) where {F, N}
    return scoped(find_device(arrays...)) do scope
        keep(f(map(x -> optional_tensor(scope, x), arrays)...))
    end
end

"The same, for a result of a known type and rank."
function compute(f::F, ::Type{A}, arrays::Vararg{Any, N}) where {F, A <: DeviceArray, N}
    return scoped(find_device(arrays...)) do scope
        A(f(map(x -> optional_tensor(scope, x), arrays)...))
    end
end

function leaf(scope::Scope, x)
    x isa AbstractArray{<:AbstractFloat} || return optional_tensor(scope, x)
    result = own(scope, detach(tensor(scope, x)))
    @checked anydnn_tensor_set_requires_grad(result::Ptr{Cvoid}, true::Bool)
    return result
end

"A graph of the library's autograd. Calling it with the results' gradients gives the arrays'."
struct Backward
    device::Device
    # By position; null where an array has no gradient.
    leaves::Vector{Ptr{Cvoid}}
    results::Vector{Ptr{Cvoid}}
    # Every tensor of the forward pass, so that plans count all that the graph saved as held.
    handles::Vector{Any}
end

"""
    y, back = pullback(f, arrays...)

[`compute`](@ref), and the library's gradient of it. `f` must take all of an operation's `outputs`
that its gradient reads.
"""
function pullback(f::F, arrays::Vararg{Any, N}) where {F, N}
    return scoped(find_device(arrays...)) do scope
        inputs = map(x -> leaf(scope, x), arrays)
        results = f(inputs...)
        leaves = [t !== nothing && describe(t).requires_grad ? t.pointer : C_NULL for t in inputs]
        pointers = [t.pointer for t in (results isa Tuple ? results : (results,))]
        y = keep(results)
        y, Backward(scope.device, leaves, pointers, hand_to_collector!(scope, y))
    end
end

"Takes the scope's tensors from it. Storages that an array accounts for are not counted again."
function hand_to_collector!(scope::Scope, results)
    handles = Any[scope.borrowed; [y.handle for y in (results isa Tuple ? results : (results,))]]
    storage(pointer) = describe(Tensor(pointer, scope)).storage_id
    bases = Dict(storage(h.pointer) => h for h in handles if h isa Handle)
    while !isempty(scope.owned)
        pointer = pop!(scope.owned)
        info = describe(Tensor(pointer, scope))
        handle = Handle(pointer, scope.device, info, get(bases, info.storage_id, nothing))
        get!(bases, info.storage_id, handle)
        push!(handles, handle)
    end
    return handles
end

"A gradient of `nothing` is zero, in both directions."
function (graph::Backward)(gradients...)
    return scoped(graph.device) do scope
        push!(scope.borrowed, graph)
        given = [i for i in eachindex(gradients) if gradients[i] !== nothing]
        seeds = map(given) do i
            cast(tensor(scope, gradients[i]), eltype(Tensor(graph.results[i], scope))).pointer
        end
        wanted = findall(!=(C_NULL), graph.leaves)
        found = fill(C_NULL, length(wanted))
        @checked anydnn_gradients(
            graph.results[given]::Ptr{Cvoid},
            collect(Ptr{Cvoid}, seeds)::Ptr{Cvoid},
            length(given)::Csize_t,
            graph.leaves[wanted]::Ptr{Cvoid},
            length(wanted)::Csize_t,
            true::Bool,
            found::Ptr{Cvoid},
        )
        results = Vector{Any}(nothing, length(graph.leaves))
        for (i, pointer) in zip(wanted, found)
            # A gradient may share memory with another, and the copy fuses with what made it.
            pointer == C_NULL || (results[i] = DeviceArray(op"clone"(own(scope, pointer))))
        end
        Tuple(results)
    end
end
