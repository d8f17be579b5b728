#include "podsim/python/native/python_ref.h"

#include <mutex>
#include <utility>
#include <vector>

namespace podsim::python {
namespace {

struct Dropped {
  // It is never destroyed, because references are dropped while the process ends.
  static Dropped& Get() {
    static auto* const dropped = new Dropped;
    return *dropped;
  }

  std::mutex mutex;
  std::vector<PyObject*> objects;
};

}  // namespace

PythonRef Keep(nb::object object) {
  const auto drop = [](PyObject* dropped) {
    const std::lock_guard lock(Dropped::Get().mutex);
    Dropped::Get().objects.push_back(dropped);
  };
  return {object.release().ptr(), drop};
}

EnterPython::EnterPython() {
  std::unique_lock lock(Dropped::Get().mutex);
  const std::vector<PyObject*> objects = std::exchange(Dropped::Get().objects, {});
  lock.unlock();
  for (PyObject* object : objects) Py_DECREF(object);
}

}  // namespace podsim::python
