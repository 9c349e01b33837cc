a = randn(Float32, 3, 4)
cube = randn(Float32, 2, 3, 4)
columns = [4, 1, 4]

@testset "reading" begin
    @agree a (a[:, 2], a[2, :], a[2:3, 1:3:4], a[3:-1:1, end], a[:], a[3:7], a[:, :, 1])
    @agree (a, columns) (a[:, columns], a[columns], a[[1, 3], [2 1; 4 4]], a'[columns, 2])
    @agree a (
        a[a .> 0],
        a[:, a[1, :] .> 0],
        a[[true, false, true], :],
        findall(>(0), vec(a)),
        findall(a .> 0),
    )
    @agree cube (
        cube[[CartesianIndex(1, 2), CartesianIndex(2, 3)], :],
        cube[CartesianIndex(2, 1), 2:3],
    )
    @agree cube cube[cube[:, :, 1] .> 0, :]
    @agree a (filter(>(0), a), findfirst(>(0), a), findfirst(>(9), a), 9 in a)
    @agree a (b = a[:, 1]; b .= 0; a)
end

@testset "writing" begin
    @agree a (a[:, 2] = a[:, 3]; a[2:3] = Float32[1, 2]; a)
    @agree a (a[[3, 1], 2:3] = Float32[1 2; 3 4]; a)
    @agree a (a[a .> 0] .= 0; a)
    @agree a (a[:, 4:-1:1] = a; a)
end

@testset "single elements" begin
    x = DeviceArray(a)
    @test_throws "Scalar indexing" x[1]
    @test_throws "Scalar indexing" x[1, 2] = 0
    @test_throws "Scalar indexing" foreach(identity, x)
    AnyDNN.allowscalar() do
        x[2, 3] = 5
        @test x[2, 3] === x'[3, 2] === 5.0f0 && x[end] == a[end]
    end
end

@testset "bad indices" begin
    x = DeviceArray(a)
    @test_throws BoundsError x[:, 5]
    @test_throws BoundsError x[:, DeviceArray([1, 5])]
    @test_throws BoundsError x[:, DeviceArray([0])]
    @test_throws BoundsError view(x, 0:1, :)
    @test_throws DimensionMismatch x[:, 1] = x[1, :]
    @test Array(x) == a
end
