# Calling the library's operations. They are found by name in its table, so none is declared here.
#
# The library is row-major. An array of size (a, b, c) is its tensor of shape [c, b, a], and
# dimension d is its dimension -d.

"`anydnn_value`"
struct Value
    kind::Int32
    integer::Int64
    real::Float64
    pointer::Ptr{Cvoid}
end

@enum ValueKind::Int32 NONE TENSOR BOOL INT REAL INTS DEVICE
function Value(kind::ValueKind; integer = 0, real = 0.0, pointer = C_NULL)
    return Value(Int32(kind), integer, real, pointer)
end

"`anydnn_tensor_info`"
struct TensorInfo
    device::Ptr{Cvoid}
    dtype::Int32
    rank::Int32
    shape::NTuple{8, Int64}
    strides::NTuple{8, Int64}
    offset::Int64
    storage_id::UInt64
    storage_bytes::UInt64
    requires_grad::Bool
end

"""
Owns the tensors that one Julia operation makes. Releasing them when it ends, and not when the
collector comes by, is what lets the library keep them in registers.
"""
struct Scope
    device::Device
    owned::Vector{Ptr{Cvoid}}
    borrowed::Vector{Any}
end

Scope(device::Device) = Scope(device, Ptr{Cvoid}[], Any[])

function release!(scope::Scope)
    for pointer in scope.owned
        @ccall libanydnn.anydnn_tensor_release(pointer::Ptr{Cvoid})::Cvoid
    end
    empty!(scope.owned)
    empty!(scope.borrowed)
    return nothing
end

function scoped(f::F, device::Device) where {F}
    scope = Scope(device)
    try
        return f(scope)
    finally
        release!(scope)
        relieve_memory(device)
    end
end

"A tensor of the library, valid while its scope lasts."
struct Tensor
    pointer::Ptr{Cvoid}
    scope::Scope
end

Base.unsafe_convert(::Type{Ptr{Cvoid}}, t::Tensor) = t.pointer

function own(scope::Scope, pointer::Ptr{Cvoid})
    pointer == C_NULL || push!(scope.owned, pointer)
    return Tensor(pointer, scope)
end

function describe(t::Tensor)
    info = Ref{TensorInfo}()
    @checked anydnn_tensor_describe(t::Ptr{Cvoid}, info::Ptr{Cvoid})
    return info[]
end

# These speak Julia's order of dimensions.
Base.ndims(t::Tensor) = Int(describe(t).rank)
Base.eltype(t::Tensor) = DTYPES[describe(t).dtype + 1]
Base.size(t::Tensor) = size(describe(t), Val(ndims(t)))
Base.size(info::TensorInfo, ::Val{N}) where {N} = ntuple(d -> info.shape[N + 1 - d], Val(N))

function is_contiguous(info::TensorInfo)
    expected = 1
    for d in info.rank:-1:1
        info.shape[d] <= 1 || info.strides[d] == expected || return false
        expected *= info.shape[d]
    end
    return true
end

"An entry of the library's table, looked up at its first call."
mutable struct Operation
    const name::String
    pointer::Ptr{Cvoid}
end

Operation(name::AbstractString) = Operation(name, C_NULL)

"`op\"matmul\"` is that operation. A call needs a tensor or a scope among its arguments."
macro op_str(name)
    return Operation(name)
end

function Base.unsafe_convert(::Type{Ptr{Cvoid}}, op::Operation)
    if op.pointer == C_NULL
        found = Ref{Ptr{Cvoid}}()
        @checked anydnn_op_find(op.name::Cstring, found::Ptr{Cvoid})
        op.pointer = found[]
    end
    return op.pointer
end

argument(::Scope, ::Nothing) = Value(NONE)
argument(::Scope, x::Value) = x
argument(::Scope, x::Tensor) = Value(TENSOR; x.pointer)
argument(::Scope, x::Bool) = Value(BOOL; integer = x)
argument(::Scope, x::Integer) = Value(INT; integer = x)
argument(::Scope, x::Real) = Value(REAL; real = x)
argument(scope::Scope, T::Type) = Value(INT; integer = dtype(storable(T, scope.device)))
argument(::Scope, x::Scope) = Value(DEVICE; x.device.pointer)

function argument(scope::Scope, x::Union{Tuple, AbstractVector})
    list = collect(Int64, x)
    push!(scope.borrowed, list)
    return Value(INTS; integer = length(list), pointer = pointer(list))
end

scope_of(t::Tensor, _...) = t.scope
scope_of(scope::Scope, _...) = scope
scope_of(_, rest...) = scope_of(rest...)

pack(scope::Scope, arguments::Tuple) = map(x -> argument(scope, x), arguments)

"The operation's first `K` outputs, which `scope` owns."
function call(op::Operation, scope::Scope, values::NTuple{N, Value}, ::Val{K}) where {N, K}
    results = Ref{NTuple{K, Ptr{Cvoid}}}()
    GC.@preserve scope @checked anydnn_call(
        op::Ptr{Cvoid},
        Ref(values)::Ptr{Cvoid},
        N::Csize_t,
        results::Ptr{Cvoid},
        K::Csize_t,
        C_NULL::Ptr{Cvoid},
    )
    return map(pointer -> own(scope, pointer), results[])
end

function outputs(count::Val, op::Operation, arguments::Vararg{Any, N}) where {N}
    scope = scope_of(arguments...)
    return call(op, scope, pack(scope, arguments), count)
end

(op::Operation)(arguments::Vararg{Any, N}) where {N} = outputs(Val(1), op, arguments...)[1]

"The gradient of one argument of a call, from that of its first output. The call need not have run."
function backward(
    op::Operation,
    position::Int,
    gradient::Tensor,
    arguments::Vararg{Any, N},
) where {N}
    scope = gradient.scope
    results = Ref{NTuple{N, Ptr{Cvoid}}}()
    GC.@preserve scope @checked anydnn_backward(
        op::Ptr{Cvoid},
        Ref(pack(scope, arguments))::Ptr{Cvoid},
        N::Csize_t,
        Ref(ntuple(==(position), Val(N)))::Ptr{Cvoid},
        Ref(C_NULL)::Ptr{Cvoid},
        Ref(gradient.pointer)::Ptr{Cvoid},
        1::Csize_t,
        results::Ptr{Cvoid},
    )
    return own(scope, results[][position])
end

function upload(scope::Scope, x::Array{T}) where {T}
    result = Ref{Ptr{Cvoid}}()
    @checked anydnn_tensor_from_host(
        x::Ptr{Cvoid},
        sizeof(x)::Csize_t,
        collect(Int64, reverse(size(x)))::Ptr{Int64},
        ndims(x)::Csize_t,
        dtype(T)::Int32,
        scope.device::Ptr{Cvoid},
        result::Ptr{Cvoid},
    )
    return own(scope, result[])
end

function download!(x::Array{T}, t::Tensor) where {T}
    note_flush(t.scope.device)
    @checked waits anydnn_tensor_read(
        t::Ptr{Cvoid},
        dtype(T)::Int32,
        x::Ptr{Cvoid},
        sizeof(x)::Csize_t,
    )
    return x
end

"Waits for the one element of a tensor."
read_element(::Type{T}, t::Tensor) where {T} = download!(Array{T}(undef), t)[]

"A second handle to the same storage, outside the library's autograd. The caller owns it."
function detach(t::Tensor)
    result = Ref{Ptr{Cvoid}}()
    @checked anydnn_tensor_detach(t::Ptr{Cvoid}, result::Ptr{Cvoid})
    return result[]
end

Base.reshape(t::Tensor, dims::Dims) = op"reshape"(t, reverse(dims))
expand(t::Tensor, dims::Dims) = op"expand"(t, reverse(dims))
cast(t::Tensor, T::Type) = eltype(t) === storable(T, t.scope.device) ? t : op"cast"(t, T)
permute(t::Tensor, order) = op"permute"(t, [-order[d] for d in length(order):-1:1])
