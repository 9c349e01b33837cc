@testset "an LSTM step does not depend on the collector" begin
    width, batch = 16, 8
    random(dims...) = DeviceArray(randn(Float32, dims))
    Wi, Wh, bias = random(4width, width), random(4width, width), random(4width)
    x, h, c = (random(width, batch) for _ in 1:3)
    logistic(v) = inv(1 + exp(-v))
    @noinline gates(pause) = (from_input = Wi * x; pause(); from_input .+ Wh * h .+ bias)
    @noinline function cell(pause)
        g = gates(pause)
        input, forget, candidate, output = (view(g, (i - 1) * width .+ (1:width), :) for i in 1:4)
        pause()
        next = @. logistic(forget) * c + logistic(input) * tanh(candidate)
        pause()
        return (@. logistic(output) * tanh(next)), next
    end
    test_ignores_collector(cell, "lstm"; width, batch)
end

@testset "a loop that never reads holds bounded memory" begin
    AnyDNN.reclaim()
    start = AnyDNN.counters().bytes_in_use
    @noinline function churn(rounds)
        zeros = fill!(DeviceArray{Float32}(undef, 1 << 21), 0)
        return extrema(foldl((x, _) -> x .+ 1, 1:rounds; init = zeros))
    end
    @test churn(400) == (400, 400) # 3.1 GiB of arrays
    @test AnyDNN.counters().peak_bytes_in_use - start < 1.5 * 2^30
    AnyDNN.reclaim()
    @test AnyDNN.counters().bytes_in_use - start < 2^20
end
