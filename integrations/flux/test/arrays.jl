a = randn(Float32, 3, 4)
cube = randn(Float32, 2, 3, 4)

@testset "round trips" begin
    for T in (Bool, UInt8, Int8, Int16, Int32, Int64, Float16, Float32)
        values = rand(T, 3, 2)
        @test Array(DeviceArray(values)) == values
    end
    @test Array(DeviceArray([2^53 + 1])) == [2^53 + 1]
    @test DeviceArray(fill(2.0f0))[] === 2.0f0
    @test same(DeviceArray{Float32}(1:3), Float32[1, 2, 3])
    @test size(DeviceMatrix{Float32}(undef, 2, 3)) == (2, 3)
    @test_throws "cannot hold ComplexF32" DeviceArray([1.0f0im])
    if AnyDNN.device().has_float64
        @test Array(DeviceArray([0.1])) == [0.1]
    else
        @test_throws "float64" DeviceArray([0.1])
    end
    host = ones(Float32, 2)
    x = DeviceArray(host)
    host .= 9
    @test Array(x) == [1, 1]
end

@testset "copies" begin
    @agree a (b = copy(a); b .= 0; a)
    @agree a (b = deepcopy((a, a)); b[1] .= 1; (a, b[2]))
    @agree a copy(a')
    @agree a copyto!(zero(a), 2, a, 5, 4)
    @agree a copyto!(similar(a, 4, 3), a)
    @agree a copyto!(view(a, [3, 1], :), collect(reshape(1.0f0:8.0f0, 2, 4)))
    @test copyto!(zeros(4, 3), DeviceArray(a)') == a'
    @test_throws BoundsError copyto!(DeviceArray(a), zeros(Float32, 13))
    @agree a (a == copy(a), a == a .+ 1, a ≈ a .* 1.000001f0, isequal(a, a), hash(a))
    @test DeviceArray(a) == a ≈ DeviceArray(a)
    @test BitArray(DeviceArray(a) .> 0) == (a .> 0)
    @agree a clamp!(a, 0, 1)
end

@testset "views and reshapes alias" begin
    @agree a (view(a, 2:3, 1:2:4) .= 7; a)
    @agree a (view(view(a, :, 2:4), 2, 2:3) .*= 2; a)
    @agree a (vec(a)[2:5] .= 0; a)
    @agree a (vec(view(a, 1:2, :)) .= 1:8; a)
    @agree a (reshape(a', 2, 6) .= reshape(1:12, 2, 6); a)
    @agree a (view(a, 3:-1:1, :) .= 1:3; a)
    @agree a (a' .+= 1:4; a)
    @agree cube (PermutedDimsArray(cube, (3, 1, 2)) .= 1:4; cube)
    # A result lies in memory in the order of its input.
    @agree a (b = a' .+ 1; vec(b)[1:3] .= 0; b)
    @agree a (b = a' .+ 1; row = view(b, 1, :); vec(b) .= 1:12; row)
    @test @inferred(view(DeviceArray(a), :, 2)) isa DeviceVector{Float32}
    @test_throws DimensionMismatch reshape(DeviceArray(a), 5, 2)
end

@testset "overlapping broadcasts" begin
    square = randn(Float32, 3, 3)
    @agree square (square .= square' .+ square)
    @agree a (@views a[:, 2:4] .= a[:, 1:3]; a)
    @agree a (a .-= view(a, :, 1))
end

@testset "rearranging" begin
    @agree cube permutedims(cube, (2, 3, 1))
    @agree a (permutedims(a), permutedims(a[:, 1]))
    @agree a ([a; a], [a a[:, 1]], cat(a, a; dims = 3), vcat(a[:, 1], a[:, 2]))
    @agree a (stack([a, 2a]), stack([a, 2a]; dims = 2), reduce(hcat, [a, a]))
    @agree a (reverse(a), reverse(a; dims = 2), circshift(a, (1, -1)), diff(a; dims = 2))
    @agree a (repeat(a, 2, 1, 2), repeat(a; inner = (2, 3), outer = (1, 2)))
    @agree a (sort(a; dims = 2), sort(vec(a); rev = true), sortperm(vec(a)))
end

@testset "empty arrays" begin
    none = zeros(Float32, 0, 3)
    @agree none (
        exp.(none),
        sum(none),
        sum(none; dims = 1),
        none' * none,
        none[:, 2],
        vec(none),
        [none; none],
    )
    @agree a (a[2:1, :], a[Int[]], view(a, :, 5:4))
    @test_throws ArgumentError maximum(DeviceArray(none))
end

@testset "printing" begin
    x = DeviceArray(Float32[1 2; 3 4])
    @test repr(x) == "Float32[1.0 2.0; 3.0 4.0]"
    @test repr("text/plain", x) == "2×2 DeviceMatrix{Float32}:\n 1.0  2.0\n 3.0  4.0"
    @test endswith(repr("text/plain", x'), " 1.0  3.0\n 2.0  4.0")
    @test repr(x') == "Float32[1.0 3.0; 2.0 4.0]"
    @test repr(view(x, [2, 1], 1)) == "Float32[3.0, 1.0]"
end

@testset "serialisation" begin
    x, buffer = DeviceArray(a), IOBuffer()
    serialize(buffer, (x, x, x' .+ 1, view(x, 2, :)))
    loaded = deserialize(seekstart(buffer))
    @test same(loaded, (a, a, a' .+ 1, a[2, :]))
    @test loaded[1] === loaded[2]
end

@testset "random numbers" begin
    x = DeviceArray{Float32}(undef, 100, 100)
    @test Array(rand!(Xoshiro(2), x)) == Array(rand!(Xoshiro(2), x)) != Array(rand!(x))
    @test 0 <= minimum(x) && maximum(x) < 1 && abs(mean(x) - 0.5) < 0.02
    @test abs(mean(randn!(x))) < 0.05 && abs(std(x) - 1) < 0.05
    @test extrema(rand!(similar(x, Int32), 3:5)) == (3, 5)
    @test extrema(rand!(similar(x, Int8))) == (-128, 127) &&
        abs(mean(rand!(similar(x, Bool))) - 0.5) < 0.02
end

@testset "threads" begin
    x = DeviceArray(a)
    tasks = [Threads.@spawn foldl((y, _) -> y .+ x .* i, 1:50; init = zero(x)) for i in 1:4]
    @test all(i -> same(fetch(tasks[i]), 50i .* a), 1:4)
end
