# Batched products and attention.

function AnyDNN.tensor(scope::Scope, x::NNlib.BatchedAdjOrTrans)
    return op"transpose"(tensor(scope, parent(x)), -1, -2)
end

function NNlib._batched_mul(::Type{<:DeviceArray}, a, b)
    size(a, 2) == size(b, 1) ||
        throw(DimensionMismatch("cannot multiply batches of size $(size(a)) and $(size(b))"))
    T = promote_type(eltype(a), eltype(b))
    return compute((left, right) -> AnyDNN.multiply(left, right, T), DeviceArray{T, 3}, a, b)
end

function NNlib._batched_mul!(A::Type{<:DeviceArray}, c, a, b, α::Number, β::Number)
    return AnyDNN.scale_into!(c, NNlib._batched_mul(A, a, b), α, β)
end

# NNlib returns the attention weights, so the library's kernel that never stores them cannot serve.
# These read the heads through views, where NNlib's own make copies.
by_head(t::Tensor) = op"transpose"(t, 1, 2)

function attention_weights(q::Tensor, k::Tensor, bias, mask)
    scores = op"matmul"(by_head(q), op"transpose"(by_head(k), -1, -2))
    scores = op"div"(scores, sqrt(size(q)[1]))
    bias === nothing || (scores = op"add"(scores, bias))
    mask === nothing || (scores = op"where"(mask, scores, -Inf))
    return op"softmax"(scores, -1)
end

function weighted_values(weights::Tensor, v::Tensor)
    return by_head(op"matmul"(cast(weights, eltype(v)), by_head(v)))
end

const Heads{T} = DeviceArray{T, 4}

function NNlib._dot_product_attention(
    q::Heads{T},
    k::Heads{T},
    v::Heads{T},
    bias::Union{Nothing, AbstractArray},
    fdrop,
    mask::Union{Nothing, AbstractArray},
) where {T <: AbstractFloat}
    weights = fdrop(compute(attention_weights, q, k, bias, mask))
    return compute(weighted_values, weights, v), weights
end
