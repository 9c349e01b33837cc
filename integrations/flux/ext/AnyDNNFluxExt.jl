"Layers that the library has as one operation, which stores less than Flux's formula for them."
module AnyDNNFluxExt

using AnyDNN:
    @op_str,
    DeviceArray,
    DeviceMatrix,
    Tensor,
    cast,
    compute,
    expand,
    optional_tensor,
    outputs
using ChainRulesCore: @non_differentiable
using Flux: Flux, BatchNorm, GRUCell, LSTMCell, LayerNorm, NNlib, RNNCell

# Each of these checks an input, and returns the layer as a function of tensors.
function batch_norm end
function layer_norm end
function recurrence end
@non_differentiable batch_norm(::Any...)
@non_differentiable layer_norm(::Any...)
@non_differentiable recurrence(::Any...)

activate!(f::Function, y) = NNlib.bias_act!(f, y, false)
activate!(f, y) = f.(y)

function batch_norm(layer::BatchNorm, input, is_active::Bool)
    Flux._size_check(layer, input, ndims(input) - 1 => layer.chs)
    return function (x, scale, bias)
        running = map(statistic -> optional_tensor(x.scope, statistic), (layer.μ, layer.σ²))
        if layer.track_stats && !is_active
            return op"batch_norm_inference"(x, scale, bias, running..., layer.ϵ)
        end
        return outputs(
            Val(3),
            op"batch_norm_training",
            x,
            scale,
            bias,
            running...,
            layer.momentum,
            layer.ϵ,
        )[1]
    end
end

function (layer::BatchNorm)(x::DeviceArray{<:AbstractFloat})
    y = compute(batch_norm(layer, x, Flux._isactive(layer, x)), x, layer.γ, layer.β)::typeof(x)
    return activate!(layer.λ, y)
end

function layer_norm(layer::LayerNorm, input)
    foreach(d -> Flux._size_check(layer, input, d => layer.size[d]), eachindex(layer.size))
    eps = layer.ϵ^2 # Flux adds its square to the variance
    return (x, scale, bias) -> outputs(
        Val(3),
        op"layer_norm",
        x,
        reverse(layer.size),
        scale,
        bias,
        eps,
    )[1]
end

function (layer::LayerNorm{<:Any, <:Flux.Scale})(x::DeviceArray{<:AbstractFloat})
    y = compute(layer_norm(layer, x), x, layer.diag.scale, layer.diag.bias)::typeof(x)
    return activate!(layer.diag.σ, y)
end

"The `kind` of `rnn_layer`."
kind(::RNNCell{typeof(tanh)}) = 0
kind(::RNNCell{typeof(NNlib.relu)}) = 1
kind(::LSTMCell) = 2
kind(::GRUCell) = 3

function recurrence(cell, input)
    Flux._size_check(cell, input, 1 => size(cell.Wi, 2))
    swapped(t::Tensor) = op"transpose"(t, 0, 1)
    initial(state::Tensor) = expand(cast(state, eltype(input)), (size(cell.Wh, 2), size(input, 3)))
    initial(::Nothing) = nothing
    return function (x, input_weight, hidden_weight, bias, h, c)
        weights = (swapped(input_weight), swapped(hidden_weight), bias, nothing)
        y, last_c = outputs(
            Val(4),
            op"rnn_layer",
            swapped(x),
            weights...,
            initial(h),
            initial(c),
            kind(cell),
            false,
        )
        last_h = op"clone"(op"select"(y, 0, -1))
        return c === nothing ? (swapped(y), last_h) : (swapped(y), last_h, last_c)
    end
end

optional(bias) = bias === false ? nothing : bias

function Flux.scan(cell::LSTMCell{<:DeviceMatrix{T}}, x::DeviceArray{T, 3}, (h, c)) where {T}
    y, h, c = compute(recurrence(cell, x), x, cell.Wi, cell.Wh, optional(cell.bias), h, c)
    return y, (h, c)
end

function Flux.scan(cell::GRUCell{<:DeviceMatrix{T}}, x::DeviceArray{T, 3}, h) where {T}
    return compute(recurrence(cell, x), x, cell.Wi, cell.Wh, optional(cell.b), h, nothing)
end

function Flux.scan(
    cell::RNNCell{<:Union{typeof(tanh), typeof(NNlib.relu)}, <:DeviceMatrix{T}},
    x::DeviceArray{T, 3},
    h,
) where {T}
    return compute(recurrence(cell, x), x, cell.Wi, cell.Wh, optional(cell.bias), h, nothing)
end

end
