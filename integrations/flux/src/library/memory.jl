# Tensors that Julia's collector owns.
#
# Their finalisers release them in a way that recorded work cannot see, so fusion and plans are the
# same whenever the collector runs. The collector in turn cannot see device memory, so it is called
# from here.

"What an array keeps of its tensor."
mutable struct Handle
    const pointer::Ptr{Cvoid}
    const device::Device
    const bytes::Int
    const is_contiguous::Bool
    # For a view, the handle that accounts for its memory.
    const base::Union{Nothing, Handle}

    function Handle(pointer::Ptr{Cvoid}, device::Device, info::TensorInfo, base = nothing)
        bytes = base === nothing ? Int(info.storage_bytes) : 0
        @atomic device.held += bytes
        @atomic device.unflushed += bytes
        return finalizer(finalize_handle, new(pointer, device, bytes, is_contiguous(info), base))
    end
end

Handle(t::Tensor, base = nothing) = Handle(detach(t), t.scope.device, describe(t), base)

function finalize_handle(handle::Handle)
    @ccall libanydnn.anydnn_tensor_finalize(handle.pointer::Ptr{Cvoid})::Cvoid
    @atomic handle.device.held -= handle.bytes
    return nothing
end

function tensor(scope::Scope, handle::Handle)
    push!(scope.borrowed, handle)
    return Tensor(handle.pointer, scope)
end

const LEAST_SLACK = 256 << 20
const MOST_UNFLUSHED = 1 << 30

note_flush(device::Device) = @atomic device.unflushed = 0

"How far the arrays of a device may grow beyond `held` bytes before the next collection."
function slack(device::Device, held::Int)
    return min(max(held, LEAST_SLACK), max((device.memory - held) ÷ 4, device.memory ÷ 32))
end

function relieve_memory(device::Device)
    # Every array that a plan makes gets memory, dead or not. The count leaves the collector out,
    # so that it has no say in where plans end.
    if device.unflushed > min(device.memory ÷ 8, MOST_UNFLUSHED)
        note_flush(device)
        @checked waits anydnn_device_flush(device::Ptr{Cvoid})
    end
    after_last = device.held_after_collection
    device.held > after_last + slack(device, after_last) && collect_garbage(device)
    return nothing
end

@noinline function collect_garbage(device::Device)
    GC.gc(false)
    # Arrays that outlived a collection are old, and only a full one, which is slow, frees them.
    after_full = device.held_after_full_collection
    if device.held > after_full + 2 * slack(device, after_full)
        GC.gc(true)
        @atomic device.held_after_full_collection = device.held
    end
    @atomic device.held_after_collection = device.held
    return nothing
end

"""
    reclaim(device = device())

Frees every unreachable array, and hands unused memory back to the driver.
"""
function reclaim(on::Device = device())
    GC.gc(true)
    @atomic on.held_after_collection = on.held
    @atomic on.held_after_full_collection = on.held
    note_flush(on)
    @checked waits anydnn_device_trim(on::Ptr{Cvoid})
    return nothing
end
