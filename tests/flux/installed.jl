# Installs the package into empty projects outside the checkout, and runs its tests through Pkg.
using Test

package = dirname(Base.active_project())
bin = normpath(package, "..", "..", "build", "bin")

# Pkg downloads the General registry if it has none, even offline.
registry = mkpath(joinpath(first(DEPOT_PATH), "registries", "Empty"))
write(
    joinpath(registry, "Registry.toml"),
    """
    name = "Empty"
    uuid = "6f0c3b1e-52a7-4d0b-9a55-0e4c1d7b8a21"
    [packages]
    """,
)

"Whether `code` succeeds in a new project that has the package at `path`."
function succeeds(code, path, settings...)
    setup = "import Pkg; Pkg.develop(path = $(repr(path)))"
    return mktempdir() do project
        command = Cmd(`$(Base.julia_cmd()) --project=$project -e "$setup; $code"`; dir = project)
        command = addenv(
            command,
            "JULIA_PKG_OFFLINE" => "true",
            "JULIA_PKG_SERVER" => "",
            "ANYDNN_LIBRARY" => nothing,
            settings...,
        )
        success(pipeline(command; stdout, stderr))
    end
end

@testset "from a clone, it finds the clone's library" begin
    groups, flags = ["arrays", "tracer", "collector"], ["-O0", "--check-bounds=auto", "--threads=2"]
    @test succeeds("Pkg.test(\"AnyDNN\"; test_args = $groups, julia_args = $flags)", package)
end

@testset "a copy finds the library beside the `anydnn` command" begin
    mktempdir() do folder
        copy = cp(package, joinpath(folder, "AnyDNN"))
        code = "using AnyDNN; exit(sum(DeviceArray([1, 2])) != 3)"
        @test succeeds(code, copy, "PATH" => "$bin:$(ENV["PATH"])")
    end
end
