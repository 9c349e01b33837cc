sources = [
    joinpath(folder, file)
    for (folder, _, files) in walkdir(pkgdir(AnyDNN))
    for file in files
    if endswith(file, ".jl")
]

@testset "every operation that the package names is in the table" begin
    names = unique(
        m[1]
        for file in sources
        for m in eachmatch(r"(?:\bop|@elementwise \S+ )\"(\w+)\"", read(file, String))
    )
    @test length(names) > 50
    for name in names
        @test Base.unsafe_convert(Ptr{Cvoid}, AnyDNN.Operation(name)) != C_NULL
    end
end

@testset "structures and constants match the header" begin
    path = joinpath(dirname(AnyDNN.libanydnn), "..", "..", "include", "anydnn", "anydnn.h")
    if isfile(path)
        header = replace(read(path, String), r"//.*" => "")
        fields(name) = [
            Symbol(m[1])
            for m in eachmatch(
                r"(\w+)(?:\[\w+\])?;",
                match(Regex("\\{([^{}]*)\\} anydnn_$name;"), header)[1],
            )
        ]
        constant(name) = parse(Int, match(Regex("ANYDNN_$name (?:= )?(\\d+)"), header)[1])
        @test fields("device_info") == collect(fieldnames(AnyDNN.DeviceInfo))
        @test fields("counters") == collect(fieldnames(AnyDNN.Counters))
        @test fields("tensor_info") == collect(fieldnames(AnyDNN.TensorInfo))
        @test fields("value") == collect(fieldnames(AnyDNN.Value))
        @test constant("ABI_VERSION") == AnyDNN.ABI_VERSION
        @test all(kind -> constant("VALUE_$kind") == Int(kind), instances(AnyDNN.ValueKind))
        @test all(
            T -> constant(uppercase(string(T))) == AnyDNN.dtype(T),
            Base.uniontypes(AnyDNN.Element),
        )
    else
        @test_skip isfile(path)
    end
end

@testset "devices" begin
    @test any(d -> d.id == "cpu" && d.usable, AnyDNN.devices())
    @test AnyDNN.device(" CPU") === AnyDNN.device("cpu")
    @test_throws "nonsense" AnyDNN.device("nonsense")
    x = DeviceArray(Float32[1, 2])
    @test AnyDNN.device(x') === AnyDNN.device()
    moved = DeviceArray(x; device = "cpu")
    @test AnyDNN.device(moved).id == "cpu" && Array(moved) == [1, 2]
    AnyDNN.device().id == "cpu" || @test_throws "different devices" x .+ moved
end
