using Flux: onehotbatch

a, b, v = randn(Float32, 3, 4), randn(Float32, 3, 4), randn(Float32, 3)

@testset "broadcasts" begin
    @differentiate (a, b, v) @. a * b * v + (1 - a) / (b^2 + 0.5f0) - exp(v)
    # A branch that is not taken does not spoil the gradient with its NaN.
    @differentiate (a, v) ((p, q) -> p > 0 ? sqrt(p) * q : max(p, q)).(a, v)
    @differentiate (a, b) ifelse.(a .> b, a, 2 .* b) .* (a .< 1)
    @differentiate (a, b) map((p, q) -> p * sin(q), a, b)
    number = 0.7f0
    @differentiate (a, number) (p -> tanh(number * p)).(a) .+ hypot.(a, number) .- number
    @test eltype(gradient(x -> sum(0.5 .* x .+ 0.1), gpu(a))[1]) === Float32
end

@testset "reductions" begin
    @differentiate a sum(abs, a) + mean(p -> p^3, a) + maximum(a) + norm(a) + tr(a * a')
    @differentiate a sum(abs2, a; dims = 2) .+
        maximum(a; dims = 1) .+
        std(a; dims = 1) .+
        cumsum(a; dims = 2)
end

@testset "indexing and rearranging" begin
    @differentiate a a[:, [2, 2, 4]] .+ a[:, 1] .* view(a, 1:1, 2:4)
    @differentiate (a, v) vcat(hcat(a, v)', repeat(v'; outer = (2, 1)))
    @differentiate a permutedims(stack(eachcol(a))) * reverse(a; dims = 1)
    @differentiate a sum(abs2, cpu(2a))
    @differentiate a sum(Array(2a).^2)
end

@testset "losses" begin
    labels, probabilities = onehotbatch([1, 3, 3, 2], 1:3), rand(Float32, 3, 4)
    @differentiate (a, labels) Flux.logitcrossentropy(a, labels) +
        Flux.crossentropy(softmax(a), labels)
    @differentiate (a, probabilities) Flux.logitbinarycrossentropy(a, probabilities) +
        Flux.huber_loss(a, probabilities)
end

@testset "layers" begin
    image, sequence = randn(Float32, 4, 4, 4, 3), randn(Float32, 4, 3, 2)
    for (layer, x) in (
            ConvTranspose((3, 3), 4 => 2, gelu; stride = 2, pad = SamePad()) => image,
            GroupNorm(4, 2) => image,
            RNN(4 => 5; bias = false) => sequence,
            GRU(4 => 5) => sequence[:, :, 1],
            Embedding(5 => 3) => [1 5; 2 1],
            Embedding(5 => 3) => onehotbatch([1, 5, 1], 1:5),
        )
        @differentiate (layer, x) layer(x)
    end
    lstm, h, c = LSTM(4 => 5; return_state = true), randn(Float32, 5), randn(Float32, 5, 2)
    @differentiate (lstm, sequence, h, c) (
        (y, state) = lstm(sequence, (h, c));
        y[:, 1, :] .* state[1] .+ state[2]
    )
end
