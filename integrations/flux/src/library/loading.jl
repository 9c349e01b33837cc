# Finding the native library, and turning its status codes into exceptions.

const ABI_VERSION = 1

global libanydnn::String

function library_candidates()
    haskey(ENV, "ANYDNN_LIBRARY") && return [ENV["ANYDNN_LIBRARY"]]
    folders = [normpath(pkgdir(AnyDNN), "..", "..", "build", "lib")]
    command = Sys.which("anydnn")
    if command !== nothing
        lib = normpath(dirname(realpath(command)), "..", "lib")
        push!(folders, lib)
        for python in (isdir(lib) ? filter(startswith("python"), readdir(lib)) : String[])
            push!(folders, joinpath(lib, python, "site-packages", "anydnn", "lib"))
        end
    end
    name = "libanydnn." * Libdl.dlext
    return [joinpath.(folders, name); name]
end

function load_library()
    candidates = library_candidates()
    # A file that is there but does not load should say why, so it goes to `dlopen` unguarded.
    found = findfirst(path -> isfile(path) || !isempty(Libdl.find_library(path)), candidates)
    found === nothing &&
        error(
            "AnyDNN cannot find the anydnn library at any of $(join(candidates, ", ")). " *
                "Build it with `./dev build anydnn`, or set ANYDNN_LIBRARY to its file.",
        )
    global libanydnn = Libdl.dlpath(Libdl.dlopen(candidates[found]))
    version = @ccall libanydnn.anydnn_abi_version()::Int32
    version == ABI_VERSION ||
        error("$libanydnn has version $version of the interface, but AnyDNN needs $ABI_VERSION")
    return nothing
end

"An error of the native library. Shapes in its message list the dimensions last to first."
struct DeviceError <: Exception
    message::String
end

Base.showerror(io::IO, e::DeviceError) = print(io, "DeviceError: ", e.message)

@noinline last_error() = DeviceError(unsafe_string(@ccall libanydnn.anydnn_last_error()::Cstring))

"Calls a function of the library that returns a status. With `waits`, other threads may collect."
macro checked(arguments...)
    call, waits = last(arguments), first(arguments) === :waits
    qualified = Expr(:call, :(libanydnn.$(call.args[1])), call.args[2:end]...)
    return esc(:(@ccall(gc_safe = $waits, $qualified::Int32) == 0 || throw(last_error())))
end
