# Convolution, pooling and resampling.

"""
Splits NNlib's padding into what the library's windows take, the same on both sides and at most
`most`, and the rest, for `padded`.
"""
function split_padding(padding::Tuple, most = typemax(Int))
    even = clamp.(min.(padding[1:2:end], padding[2:2:end]), 0, most)
    return reverse(even), ntuple(i -> padding[i] - even[cld(i, 2)], length(padding))
end

function padded(t::Tensor, amounts::Tuple, value = 0)
    return all(iszero, amounts) ? t : op"pad"(t, amounts, 0, value)
end

"The options of `conv` after its bias, and the padding that they leave out."
function conv_options(dims::DenseConvDims)
    even, rest = split_padding(NNlib.padding(dims))
    return (
        reverse(NNlib.stride(dims)),
        even,
        reverse(NNlib.dilation(dims)),
        NNlib.groupcount(dims),
    ),
        rest
end

# NNlib convolves unless told to flip, and the library correlates.
oriented(w::Tensor, dims::DenseConvDims) = NNlib.flipkernel(dims) ? w : op"flip"(w, 2:ndims(w) - 1)

input_size(dims::DenseConvDims, batch) = (NNlib.input_size(dims)..., NNlib.channels_in(dims), batch)
function weight_size(dims::DenseConvDims)
    per_group = NNlib.channels_in(dims) ÷ NNlib.groupcount(dims)
    return (NNlib.kernel_size(dims)..., per_group, NNlib.channels_out(dims))
end

"Stands in for an argument whose values a gradient does not read."
stand_in(like::Tensor, size::Dims) = op"empty"(reverse(size), eltype(like), like.scope)

function NNlib.conv(x::AbstractArray{S, N}, w::OnDevice{W, N}, dims::DenseConvDims) where {S <:
    Element, W, N}
    T = promote_type(S, W)
    options, rest = conv_options(dims)
    return compute(DeviceArray{T, N}, x, w) do x, w
        op"conv"(padded(cast(x, T), rest), oriented(cast(w, T), dims), nothing, options...)
    end
end

function NNlib.∇conv_data(
    dy::AbstractArray{T, N},
    w::OnDevice{W, N},
    dims::DenseConvDims,
) where {T, W, N}
    options, rest = conv_options(dims)
    unpadded = input_size(dims, size(dy, N))
    return compute(DeviceArray{T, N}, dy, w) do dy, w
        x = padded(stand_in(dy, unpadded), rest)
        dx = backward(op"conv", 1, dy, x, oriented(cast(w, T), dims), nothing, options...)
        padded(dx, .-rest)
    end
end

function NNlib.∇conv_filter(
    x::OnDevice{S, N},
    dy::AbstractArray{T, N},
    dims::DenseConvDims,
) where {S, T, N}
    options, rest = conv_options(dims)
    return compute(DeviceArray{T, N}, x, dy) do x, dy
        w = stand_in(dy, weight_size(dims))
        oriented(backward(op"conv", 2, dy, padded(cast(x, T), rest), w, nothing, options...), dims)
    end
end

NNlib.colmajor(x::OnDevice) = x

function pool_options(dims::PoolDims)
    even, rest = split_padding(NNlib.padding(dims), NNlib.kernel_size(dims) .÷ 2)
    return (reverse(NNlib.kernel_size(dims)), reverse(NNlib.stride(dims)), even, false), rest
end

function max_pooling(dims::PoolDims)
    options, rest = pool_options(dims)
    dilation = reverse(NNlib.dilation(dims))
    return x -> outputs(Val(2), op"max_pool", padded(x, rest, -Inf), options..., dilation)[1]
end

function mean_pooling(dims::PoolDims; count_include_pad = true)
    all(isone, NNlib.dilation(dims)) ||
        throw(ArgumentError("meanpool on a device has no dilation, got $(NNlib.dilation(dims))"))
    options, rest = pool_options(dims)
    average(x) = op"avg_pool"(padded(x, rest), options..., count_include_pad)
    count_include_pad ||
        all(iszero, rest) ||
        return x -> op"div"(average(x), average(op"full_like"(x, 1)))
    return average
end

for (name, pooling) in (:maxpool => max_pooling, :meanpool => mean_pooling)
    @eval function NNlib.$name(x::OnDevice{T, N}, dims::PoolDims; options...) where {T <:
        AbstractFloat, N}
        return compute($pooling(dims; options...), DeviceArray{T, N}, x)
    end
    @eval function NNlib.$(Symbol(:∇, name))(
        dy::AbstractArray{<:Real, N},
        ::AbstractArray{<:Real, N},
        x::OnDevice{<:AbstractFloat, N},
        dims::PoolDims;
        options...,
    ) where {N}
        return pullback($pooling(dims; options...), x)[2](dy)[1]
    end
    @eval function ChainRulesCore.rrule(
        ::typeof(NNlib.$name),
        x::DeviceArray{<:AbstractFloat},
        dims::PoolDims;
        options...,
    )
        return rule($pooling(dims; options...), x; after = 1)
    end
end

const LINEAR = 1

spatial_shape(x) = reverse(size(x)[1:end - 2])

function NNlib.upsample_linear_kernel!(
    y::DeviceArray{T, N},
    x::OnDevice{T, N};
    align_corners::Bool = true,
) where {T, N}
    scoped(AnyDNN.device(y)) do scope
        assign!(y, op"resize"(tensor(scope, x), spatial_shape(y), LINEAR, align_corners))
    end
    return y
end

function NNlib.∇upsample_linear_kernel!(
    dx::DeviceArray{T, N},
    dy::OnDevice{T, N};
    align_corners::Bool = true,
) where {T, N}
    scoped(AnyDNN.device(dx)) do scope
        arguments = (tensor(scope, dx), spatial_shape(dy), LINEAR, align_corners)
        op"add_"(arguments[1], backward(op"resize", 1, tensor(scope, dy), arguments...))
    end
    return dx
end

function sampling(padding_mode::Symbol)
    padding = get((zeros = 0, border = 2), padding_mode) do
        throw(ArgumentError("the padding mode must be :zeros or :border, got :$padding_mode"))
    end
    return (x, grid) -> op"grid_sample"(x, cast(grid, eltype(x)), LINEAR, padding, true)
end

function NNlib.grid_sample(x::DeviceArray, grid; padding_mode = :zeros)
    return compute(sampling(padding_mode), x, grid)
end

function NNlib.∇grid_sample(
    dy::AbstractArray{T, N},
    x::DeviceArray{T, N},
    grid;
    padding_mode = :zeros,
) where {T, N}
    return pullback(sampling(padding_mode), x, grid)[2](dy)
end
