cube = randn(Float32, 2, 3, 5)
whole = rand(Int32(-9):Int32(9), 4, 3)

@testset "built-in reductions" begin
    for dims in (:, 2, (1, 3), 4)
        @agree cube (sum(cube; dims), maximum(cube; dims), mean(cube; dims), findmin(cube; dims))
    end
    @agree cube (
        prod(cube; dims = 1),
        minimum(abs, cube),
        sum(abs2, cube; init = 1.0f0),
        extrema(cube),
    )
    @agree cube (
        maximum(cube; dims = 3, init = 0.5f0),
        argmax(vec(cube)),
        mapreduce(*, +, cube, cube),
    )
    @agree cube (
        var(cube),
        std(cube; dims = 3),
        var(cube; dims = 2, mean = mean(cube; dims = 2), corrected = false),
    )
    @agree cube (
        any(>(1), cube),
        all(isfinite, cube),
        count(cube .> 0),
        count(>(0), cube; dims = 2),
        any(cube .> 1; dims = 1),
    )
    @agree cube (sum!(similar(cube, 2, 1, 5), cube), maximum!(similar(cube, 2), cube))
    @agree cube (
        cumsum(cube; dims = 3),
        cumprod(cube[:, 1, 1]),
        sum(view(cube, [2, 1], :, 1)'; dims = 1),
    )
    @agree whole (
        sum(whole),
        sum(whole; dims = 1),
        cumsum(whole; dims = 1),
        maximum(whole),
        mean(whole),
    )
end

@testset "ties, NaN and range" begin
    ties, with_nan, twos = Float32[1, 3, 3], Float32[1, NaN, 3], fill(Float16(2), 256, 256)
    @agree (ties, with_nan) (findmax(ties), findmax(with_nan), minimum(with_nan))
    @test mean(DeviceArray(twos)) === Float16(2)
end

@testset "any associative function" begin
    @agree cube mapreduce(abs, hypot, cube; dims = 3, init = 0.0f0)
    @agree cube (reduce((a, b) -> b, cube), reduce((a, b) -> a, cube))
    @agree whole reduce(xor, whole)
end
