// The extension module anydnn._core: its errors and devices.
#include <csignal>
#include <string_view>

#include "bindings.h"

namespace anydnn::python {

void raise_error(anydnn_status status) {
  if (status == ANYDNN_INTERRUPTED) {
    if (PyErr_CheckSignals() == 0) PyErr_SetNone(PyExc_KeyboardInterrupt);
    throw nb::python_error();
  }
  std::string_view message = anydnn_last_error();
  message.remove_prefix(message.find(": ") + 2);  // the name of the C function
  const nb::object type = nb::module_::import_("anydnn.errors").attr("BY_STATUS")[nb::int_(status)];
  const nb::bytes text(message.data(), message.size());
  PyErr_SetObject(type.ptr(), text.attr("decode")("utf-8", "replace").ptr());
  throw nb::python_error();
}

namespace {

/// Whether Python is about to raise KeyboardInterrupt on this thread. Any other handler waits for
/// the call to end: it may mean the program to go on, and may use the library itself.
bool ends_with_keyboard_interrupt() try {
  if (!nb::is_alive()) return false;
  const nb::gil_scoped_acquire locked;
  const nb::module_ signals = nb::module_::import_("_signal");  // Python code would run the handler
  if (!signals.attr("getsignal")(SIGINT).is(signals.attr("default_int_handler"))) return false;
  if (PyOS_InterruptOccurred() == 0) return false;
  PyErr_SetInterrupt();  // asking has cleared it
  return true;
} catch (const nb::python_error&) {
  return false;
}

anydnn_device_info describe(const Device& device) {
  return result_of<anydnn_device_info>(anydnn_device_describe, device.handle);
}

std::vector<anydnn_device_info> list_devices() {
  const anydnn_device_info* first = nullptr;
  const auto count = result_of<size_t>(anydnn_list_devices, &first);
  return {first, first + count};
}

void bind_info(nb::module_& module) {
  using Info = anydnn_device_info;
  nb::class_<Info>(module, "DeviceInfo", "What is known of a device, usable or not.")
      .def_ro("id", &Info::id)
      .def_ro("name", &Info::name)
      .def_ro("driver", &Info::driver)
      .def_ro("reason", &Info::reason, "Why it is not usable.")
      .def_ro("memory_bytes", &Info::memory_bytes)
      .def_ro("usable", &Info::usable)
      .def_ro("is_default", &Info::is_default)
      .def_ro("is_gpu", &Info::is_gpu)
      .def("__repr__", [](const Info& info) {
        return nb::str("DeviceInfo(id={!r}, name={!r}, usable={})")
            .format(info.id, info.name, info.usable);
      });
  module.def("devices", list_devices, "Every device that was found, usable or not.");

  using Counters = anydnn_counters;
  nb::class_<Counters>(module, "Counters", "Totals since a device was opened, and its memory now.")
      .def_ro("kernels_launched", &Counters::kernels_launched)
      .def_ro("kernels_replayed", &Counters::kernels_replayed)
      .def_ro("kernels_compiled", &Counters::kernels_compiled)
      .def_ro("kernels_tuned", &Counters::kernels_tuned)
      .def_ro("plans_built", &Counters::plans_built)
      .def_ro("submissions", &Counters::submissions)
      .def_ro("host_syncs", &Counters::host_syncs)
      .def_ro("bytes_in_use", &Counters::bytes_in_use)
      .def_ro("bytes_reserved", &Counters::bytes_reserved)
      .def_ro("peak_bytes_in_use", &Counters::peak_bytes_in_use)
      .def_ro("peak_bytes_reserved", &Counters::peak_bytes_reserved);
}

}  // namespace

void bind_devices(nb::module_& module) {
  bind_info(module);
  nb::class_<Device>(module, "Device", "An open device: Device('vulkan'), or Device() by default.")
      .def(
          "__init__",
          [](Device* self, const std::optional<std::string>& name) {
            const char* text = name ? name->c_str() : nullptr;
            new (self) Device{result_of<anydnn_device*>(anydnn_device_open, text)};
          },
          "name"_a = nb::none())
      .def_prop_ro("info", describe)
      .def_prop_ro("id", [](const Device& self) { return describe(self).id; })
      .def(
          "supports",
          [](const Device& self, anydnn_dtype type) {
            return result_of<bool>(anydnn_device_supports, self.handle, type);
          },
          "dtype"_a)
      .def(
          "has_matrix_units",
          [](const Device& self, anydnn_dtype type) {
            return result_of<bool>(anydnn_device_has_matrix_units, self.handle, type);
          },
          "dtype"_a)
      .def(
          "flush", [](const Device& self) { call(anydnn_device_flush, self.handle); },
          "Starts all recorded work, and does not wait.")
      .def(
          "synchronize", [](const Device& self) { call(anydnn_device_synchronize, self.handle); },
          "Runs all recorded work and waits for it.")
      .def(
          "trim", [](const Device& self) { call(anydnn_device_trim, self.handle); },
          "Synchronises, then hands unused memory back to the driver.")
      .def(
          "counters",
          [](const Device& self) {
            return result_of<anydnn_counters>(anydnn_device_counters, self.handle);
          },
          "Does not wait, so it leaves out work that has not run yet.")
      .def("reset_peak_memory",
           [](const Device& self) { call(anydnn_device_reset_peak_memory, self.handle); })
      .def(
          "__eq__",
          [](const Device& self, nb::handle other) {
            return nb::isinstance<Device>(other) && nb::cast<Device>(other).handle == self.handle;
          },
          "other"_a.none())
      .def("__hash__", [](const Device& self) { return reinterpret_cast<intptr_t>(self.handle); })
      .def("__str__", [](const Device& self) { return describe(self).id; })
      .def("__repr__",
           [](const Device& self) { return nb::str("Device({!r})").format(describe(self).id); });
}

}  // namespace anydnn::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace anydnn::python;
  nb::set_leak_warnings(false);  // the library never prints, and a program may exit holding tensors
  module.def("version", anydnn_version);
  module.def("begin_step", [] { call(anydnn_step_begin); });
  module.def("end_step", anydnn_step_end);
  anydnn_watch_ctrl_c(ends_with_keyboard_interrupt);
  bind_devices(module);
  bind_tensors(module);
  bind_dlpack(module);
  bind_operations(module);
  bind_recordings(module);
  bind_training(module);
  bind_platform(module);
}
