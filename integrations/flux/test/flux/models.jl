using Flux: onehotbatch

# Each model takes 20 Adam steps on the host and on the device, from the same weights.
const LOSS_TOLERANCE = 1.0e-4

function losses(model, x, y; rate = 0.003, steps = 20)
    state = Flux.setup(Adam(rate), model)
    return map(1:steps) do _
        loss, gradients = Flux.withgradient(m -> Flux.logitcrossentropy(m(x), y), model)
        Flux.update!(state, model, gradients[1])
        loss
    end
end

last_step(y) = y[:, end, :]

struct SelfAttention{A}
    attention::A
end
(layer::SelfAttention)(x) = layer.attention(x; mask = make_causal_mask(x))[1] .+ x

labels, sequences = onehotbatch(rand(1:3, 8), 1:3), randn(Float32, 8, 5, 8)

function test_tracks_host(model, x; on_host = identity)
    moved, frozen, input, target = gpu(model), gpu(model), gpu(x), gpu(labels)
    model, x = on_host((model, x))
    expected = losses(model, x, labels)
    difference = maximum(abs, losses(moved, input, target) - expected)
    println(Test.get_testset().description, ": the losses differ by at most ", difference)
    @test difference < LOSS_TOLERANCE
    @test maximum(abs, losses(frozen, input, target; rate = 0.0) - expected) > 100LOSS_TOLERANCE
    @test moved(input) ≈ model(x) atol = 10LOSS_TOLERANCE # with running statistics
    # A step reads back only its loss, and then perhaps the record of bad indices.
    @test counted(() -> losses(moved, input, target; steps = 3)).host_syncs <= 2 * (3 + 1)
    return nothing
end

@testset "MLP" begin
    model = Chain(Dense(6 => 16, relu), Dense(16 => 16, gelu), Dense(16 => 3))
    test_tracks_host(model, randn(Float32, 6, 8))
end

@testset "CNN" begin
    normalised = Chain(Conv((3, 3), 2 => 4; pad = 1, bias = false), BatchNorm(4, relu))
    head = Chain(Conv((2, 2), 4 => 4, tanh), Flux.flatten, Dense(16 => 3))
    x = randn(Float32, 6, 6, 2, 8)
    test_tracks_host(Chain(normalised, MeanPool((2, 2)), head), x)
    # In Float32, NNlib's own gradient of `maxpool` takes anything within 0.03% for the maximum.
    test_tracks_host(Chain(normalised, MaxPool((2, 2)), head), x; on_host = f64)
end

@testset "$Layer" for Layer in (LSTM, GRU)
    test_tracks_host(Chain(Layer(8 => 8), last_step, Dense(8 => 3)), sequences)
end

@testset "attention" begin
    attention = SelfAttention(MultiHeadAttention(8; nheads = 2))
    test_tracks_host(Chain(attention, LayerNorm(8), last_step, Dense(8 => 3)), sequences)
end

@testset "dropout trains" begin
    model = gpu(Chain(Dense(6 => 32, relu), Dropout(0.3), Dense(32 => 3)))
    x, y = gpu(randn(Float32, 6, 8)), gpu(labels)
    @test !allequal(losses(model, x, y; rate = 0.0, steps = 3))
    before = Flux.logitcrossentropy(model(x), y)
    losses(model, x, y; rate = 0.02, steps = 40)
    @test model(x) == model(x)
    @test Flux.logitcrossentropy(model(x), y) < before / 4
end

@testset "a long loop holds bounded memory" begin
    model = gpu(Chain(Dense(6 => 512, relu), Dense(512 => 3)))
    x, y = gpu(randn(Float32, 6, 1024)), gpu(onehotbatch(rand(1:3, 1024), 1:3))
    AnyDNN.reclaim()
    start = AnyDNN.counters().bytes_in_use
    # 300 steps make 2 GiB of arrays.
    most = maximum(_ -> (losses(model, x, y; steps = 2); AnyDNN.counters().bytes_in_use), 1:150)
    @test most - start < 2^30
end

@testset "an LSTM cell does not depend on the collector" begin
    width, batch = 16, 8
    cell = gpu(LSTMCell(width => width))
    x, h, c = (gpu(randn(Float32, width, batch)) for _ in 1:3)
    test_ignores_collector(_ -> cell(x, (h, c)), "lstm"; width, batch)
    test_ignores_collector("lstm_gradient"; width, batch) do pause
        gradient(cell) do m
            y = m(x, (h, c))[1]
            Zygote.ignore_derivatives(pause)
            sum(abs2, Zygote.hook(dy -> (pause(); dy), y))
        end
    end
end
