# An ordinary Flux script. `using AnyDNN` is the only line that it needs to train on any GPU.
# usage: julia fashion_mnist.jl DATA_FOLDER [EPOCHS]
using AnyDNN
using Flux, Printf, Statistics
using Flux: DataLoader, logitcrossentropy, onecold, onehotbatch

function load(folder, part)
    bytes(name, header) = read(`gzip -dc $folder/$part-$name-ubyte.gz`)[header + 1:end]
    images = reshape(bytes("images-idx3", 16), 28, 28, 1, :) ./ 255.0
    return images, onehotbatch(bytes("labels-idx1", 8), 0:9)
end

function main(folder, epochs = "5")
    training = DataLoader(load(folder, "train"); batchsize = 128, shuffle = true) |> gpu
    testing = DataLoader(load(folder, "t10k"); batchsize = 500) |> gpu
    model = Chain(
        Conv((3, 3), 1 => 16; pad = 1, bias = false),
        BatchNorm(16, relu),
        MaxPool((2, 2)),
        Conv((3, 3), 16 => 32, relu; pad = 1),
        MaxPool((2, 2)),
        Flux.flatten,
        Dropout(0.25),
        Dense(7 * 7 * 32 => 10),
    )
    model = model |> gpu
    state = Flux.setup(Adam(0.001), model)

    accuracy = 0.0
    for epoch in 1:parse(Int, epochs)
        losses = map(training) do (x, y)
            smoothed = 0.95 .* y .+ 0.005
            loss, gradients = Flux.withgradient(m -> logitcrossentropy(m(x), smoothed), model)
            Flux.update!(state, model, gradients[1])
            loss
        end
        accuracy = mean(mean(onecold(model(x)) .== onecold(y)) for (x, y) in testing)
        @printf("epoch %d: loss %.4f, test accuracy %.4f\n", epoch, mean(losses), accuracy)
    end
    return accuracy
end

1 <= length(ARGS) <= 2 || error("usage: julia fashion_mnist.jl DATA_FOLDER [EPOCHS]")
main(ARGS...)
