#include "base/random.h"

#include <fmt/format.h>

#include <boost/uuid/random_generator.hpp>
#include <boost/uuid/uuid_io.hpp>
#include <random>

namespace freshet {

std::string RandomHex(size_t digits) {
  thread_local std::random_device random;
  std::string text;
  while (text.size() < digits) text += fmt::format("{:08x}", random());
  text.resize(digits);
  return text;
}

std::string NewUuid() { return to_string(boost::uuids::random_generator()()); }

}  // namespace freshet
