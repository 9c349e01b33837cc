using Flux: NNlib

@testset "activations" begin
    x = Float32[-14, -3.5, -1.5, -0.25, 0.25, 1.5, 3.5, 10.5]
    for name in setdiff(NNlib.ACTIVATIONS, [:rrelu])
        f = getfield(NNlib, name)
        @testset "$name" begin
            @differentiate x f.(x)
        end
    end
    @differentiate x leakyrelu.(x, 0.2f0) .+ (v -> elu(v) * softplus(v)).(x)
    @test_throws "random number" rrelu.(gpu(x))
    @test isnan(only(Array(relu.(gpu([NaN32])))))
end

@testset "convolution" begin
    @test vec(Array(conv(
        gpu(reshape(Float32[1, 2, 3], 3, 1, 1)),
        gpu(reshape(Float32[1, 10], 2, 1, 1)),
    ))) ==
        [12, 23]
    x, w = randn(Float32, 7, 6, 4, 2), randn(Float32, 3, 2, 2, 4)
    for options in (
            (;),
            (stride = (2, 1), padding = (1, 2, 0, 1), dilation = (1, 2), flipkernel = true),
        )
        dims = DenseConvDims(x, w; groups = 2, options...)
        y = conv(x, w, dims)
        @differentiate (x, w) conv(x, w, dims)
        @differentiate (y, w) ∇conv_data(y, w, dims)
    end
    depthwise = randn(Float32, 3, 3, 2, 4)
    @differentiate (x, depthwise) depthwiseconv(x, depthwise; pad = 1)
    @test_throws "is on the host" conv(x, gpu(w); groups = 2)
end

@testset "pooling and resampling" begin
    x, grid = randn(Float32, 6, 5, 2, 2), 2.4f0 .* rand(Float32, 2, 3, 4, 2) .- 1.2f0
    for padding in (0, 1, (2, 0, 0, 1))
        dims = PoolDims(x, (3, 2); padding, stride = (2, 1))
        @differentiate x maxpool(x, dims)
        for count_include_pad in (true, false)
            @differentiate x meanpool(x, dims; count_include_pad)
        end
    end
    @differentiate x upsample_nearest(x, (2, 3))
    for align_corners in (true, false)
        @differentiate x upsample_bilinear(x; size = (9, 7), align_corners)
    end
    for padding_mode in (:zeros, :border)
        @differentiate (x, grid) grid_sample(x, grid; padding_mode)
    end
    @differentiate x pad_reflect(pad_zeros(x, 1; dims = 1), 2)
end

@testset "softmax, batched products and attention" begin
    a, b = randn(Float32, 4, 3, 2), randn(Float32, 3, 5, 1)
    for dims in (2, (1, 3))
        @differentiate a softmax(a; dims) .+ logsoftmax(a; dims)
    end
    @differentiate a logsumexp(a; dims = 1)
    @differentiate (a, b) batched_mul(a, b)
    @differentiate a batched_mul(batched_transpose(a), a)
    @differentiate a dot_product_attention(a, 2a, a .+ 1; nheads = 2, mask = make_causal_mask(a))[1]
    memory, bias = randn(Float32, 4, 5, 2), randn(Float32, 5, 3)
    @differentiate (a, memory, bias) dot_product_attention(a, memory, memory, bias; nheads = 2)[2]
end

@testset "gather and scatter" begin
    table, source, index = randn(Float32, 3, 4), rand(Float32, 3, 5) .+ 0.5f0, [2, 4, 2, 1, 2]
    @differentiate table NNlib.gather(table, index)
    @agree (table, index) (NNlib.gather(table, index), NNlib.gather(table, [(1, 2), (3, 3)]))
    for op in (+, -, *, /, max, min, mean)
        @agree (table, source, index) NNlib.scatter!(op, table, source, index)
    end
    for op in (+, *, max, mean)
        @differentiate source NNlib.scatter(op, source, index; init = 1.0f0)
    end
    @test_throws "out of range" Array(NNlib.gather(gpu(table), gpu([5])))
end

@testset "dropout" begin
    x = gpu(ones(Float32, 100, 100))
    y, back = Zygote.pullback(x -> dropout(x, 0.25), x)
    @test abs(mean(y .== 0) - 0.25) < 0.02 && maximum(y) ≈ 4 / 3
    @test back(x)[1] == y != dropout(x, 0.25)
    rows = Array(dropout(x, 0.5; dims = 1))
    @test all(allequal, eachrow(rows)) && extrema(rows) == (0, 2)
    @test dropout(Xoshiro(1), x, 0.5) == dropout(Xoshiro(1), x, 0.5)
end
