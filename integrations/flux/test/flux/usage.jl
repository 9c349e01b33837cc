using Flux: Optimisers, onecold, onehotbatch

@testset "moving" begin
    model = Chain(Dense(2 => 3, relu), BatchNorm(3), Dropout(0.1))
    moved = gpu(model)
    @test moved[1].weight isa DeviceMatrix{Float32} && gpu(moved)[1].weight === moved[1].weight
    @test Flux.state(cpu(moved)) == Flux.state(model) && cpu(moved)[1].weight isa Matrix
    @test gpu([0.5]) isa DeviceVector{Float32} && gpu([1]) isa DeviceVector{Int} && gpu(1:3) === 1:3
    @test f16(moved)[1].weight isa DeviceMatrix{Float16} &&
        gpu_device(Float16)([0.5]) isa DeviceVector{Float16}
    @test Flux.get_device(moved) == gpu_device(; force = true)
    @test AnyDNN.device((moved |> AnyDNN.device("cpu"))[1].weight).id == "cpu"
    @test contains(repr("text/plain", moved), "Dense(2 => 3, relu)")
    tied = gpu((model[1].weight, model[1].weight'))
    @test parent(tied[2]) === tied[1]
end

@testset "saving" begin
    model, x = gpu(Chain(Dense(2 => 3, relu), BatchNorm(3))), gpu(randn(Float32, 2, 4))
    state = Flux.setup(Adam(0.1), model)
    step!(model, state) = Flux.update!(state, model, gradient(m -> sum(m(x).^3), model)[1])
    step!(model, state)
    mktemp() do path, _
        serialize(path, cpu(Flux.state(model)))
        @test Flux.loadmodel!(gpu(Chain(Dense(2 => 3, relu), BatchNorm(3))), deserialize(path))(
            x,
        ) ==
            model(x)
        serialize(path, (model, state))
        resumed, resumed_state = deserialize(path)
        step!(model, state)
        step!(resumed, resumed_state)
        @test resumed(x) == model(x)
    end
end

@testset "optimisers update in place" begin
    for rule in (
            Descent(),
            Nesterov(),
            RMSProp(),
            AdamW(0.01, (0.9, 0.99), 0.1),
            OptimiserChain(ClipNorm(0.1), Lion()),
        )
        x, dx = randn(Float32, 4), randn(Float32, 4)
        @agree (x, dx) (
            state = Optimisers.setup(rule, x);
            foreach(_ -> Optimisers.update!(state, x, dx), 1:2);
            x
        )
    end
end

@testset "one-hot arrays" begin
    scores, labels = randn(Float32, 3, 4), [2, 0, 1, 2]
    hot = gpu(onehotbatch(labels, 0:2))
    @test Array(onecold(hot, 0:2)) == Array(onecold(onehotbatch(gpu(labels), 0:2), 0:2)) == labels
    @test same(onecold(gpu(scores), 0:2), onecold(scores, 0:2))
    @test onecold(gpu(scores), [:a, :b, :c]) == onecold(scores, [:a, :b, :c])
    @test onecold(gpu(scores)[:, 1]) == onecold(scores[:, 1])
    @test cpu(hot[:, 2:3]) == onehotbatch(labels[2:3], 0:2)
    @test endswith(repr("text/plain", hot), " 1  ⋅  ⋅  1")
    @test_throws "not found" onehotbatch(gpu([3]), 0:2)
end

@testset "an ordinary script" begin
    x = randn(2, 64)
    classes = Int.(x[1, :] .> x[2, :])
    loader = Flux.DataLoader((x, onehotbatch(classes, 0:1)); batchsize = 24, shuffle = true) |> gpu
    model = Chain(Dense(2 => 8, tanh), Dense(8 => 2)) |> gpu
    state = Flux.setup(Adam(0.05), model)
    for _ in 1:15
        Flux.train!((m, x, y) -> 0.5 * Flux.logitcrossentropy(0.9 .* m(x), y), model, loader, state)
    end
    @test mean(onecold(model(gpu(x)), 0:1) .== gpu(classes)) > 0.9
end
