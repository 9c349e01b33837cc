#include "anydnn/profile.h"

#include "core/fail.h"
#include "runtime/profiler.h"

namespace anydnn {

Profile::Profile(Device device) : device_(device) {
  device_.synchronize();  // earlier work is no part of the profile
  log_ = std::make_unique<runtime::KernelLog>(device_.id());
}

Profile::~Profile() = default;

void Profile::stop() {
  if (!running_) return;
  device_.synchronize();
  log_->stop();
  running_ = false;
}

std::vector<KernelTime> Profile::kernels() {
  stop();
  return log_->totals();
}

std::string Profile::table(int rows) {
  std::vector<KernelTime> times = kernels();
  KernelTime all{text("all {} kernels on {}", times.size(), device_.id())};
  for (const KernelTime& time : times) {
    all.launches += time.launches;
    all.seconds += time.seconds;
  }
  auto line = [&](const KernelTime& time) {
    double share = all.seconds > 0 ? 100 * time.seconds / all.seconds : 0;
    double each = time.launches > 0 ? time.seconds / static_cast<double>(time.launches) : 0;
    return text("{:10.3f} {:5.1f}% {:9} {:10.1f}  {}\n", 1e3 * time.seconds, share, time.launches,
                1e6 * each, time.name);
  };
  std::string result = "  total ms  share  launches    each us  kernel\n";
  for (int i = 0; i < rows && i < std::ssize(times); ++i) result += line(times[i]);
  return result + line(all);
}

void Profile::write_trace(const std::string& path) {
  stop();
  log_->write_trace(path);
}

}  // namespace anydnn
