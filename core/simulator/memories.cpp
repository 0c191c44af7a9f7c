#include "core/simulator/memories.hpp"

#include <algorithm>
#include <cstring>

namespace lamina::core {
namespace {

constexpr int64_t guard_bytes = 4096;
// As an integer this byte is far from the usual zero points, and four of them are the float
// -2.6e36.
constexpr int poison = 0xFB;

const char* describe(Memories::State state) {
  switch (state) {
    case Memories::State::dead: return "is outside every live buffer";
    case Memories::State::unwritten: return "holds nothing yet";
    case Memories::State::valid: return "is in use";
    case Memories::State::arriving:
      return "is the destination of a transfer that has not completed";
    case Memories::State::leaving: return "is the source of a transfer that has not completed";
  }
  return "";
}

int64_t distance(const void* from, const void* to) {
  return static_cast<int64_t>(reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from));
}

}  // namespace

std::byte* Memories::provide(int level, int unit, int64_t bytes) {
  if (level > target_.external() || unit >= target_.units || bytes > target_.memories[level].size)
    return nullptr;
  Bank& bank = banks_[index_of(level, unit)];
  bank.bytes = Blob::zeros(bytes + 2 * guard_bytes);
  bank.states.resize(checks_ ? bytes : 0);
  bank.begin = bank.bytes.data() + guard_bytes;
  bank.size = bytes;
  return bank.begin;
}

void Memories::share(const void* data, int64_t bytes, bool writable) {
  // An earlier entry that begins within these bytes is replaced. It was either the same constant,
  // or a buffer that the application has since freed.
  const auto* begin = static_cast<const std::byte*>(data);
  if (bytes == 0) return;
  shared_.erase(shared_.lower_bound(begin), shared_.lower_bound(begin + bytes));
  shared_[begin] = {begin + bytes, writable};
}

void Memories::poison_all() {
  for (Bank& bank : banks_) {
    if (bank.bytes) std::memset(bank.bytes.data(), poison, bank.bytes.size());
    std::fill(bank.states.begin(), bank.states.end(), State::dead);
  }
}

const Memories::Bank* Memories::bank_of(const void* address) const {
  for (const Bank& bank : banks_) {
    const int64_t offset = distance(bank.bytes.data(), address);
    if (bank.bytes && offset >= 0 && offset < bank.bytes.size()) return &bank;
  }
  return nullptr;
}

int Memories::level_of(const void* address) const {
  const Bank* bank = bank_of(address);
  if (bank == nullptr) return target_.external();
  return std::max(static_cast<int>(bank - banks_.data()) - (target_.units - 1), 0);
}

bool Memories::is_in(const void* address, int level, int unit) const {
  const Bank* bank = bank_of(address);
  return bank == nullptr ? level == target_.external() : bank == &banks_[index_of(level, unit)];
}

std::string Memories::name(const void* address) const {
  const Bank* bank = bank_of(address);
  const int64_t offset = distance(bank == nullptr ? nullptr : bank->begin, address);
  const std::string digits = fmt::format("{:#x}", offset < 0 ? -offset : offset);
  if (bank == nullptr) return digits;
  const int level = level_of(address);
  const std::string unit =
      level == 0 && target_.units > 1 ? fmt::format("[{}]", bank - banks_.data()) : "";
  return fmt::format("{}{}{}{}", target_.memories[level].name, unit, offset < 0 ? "-" : "+",
                     digits);
}

void Memories::require(const void* data, int64_t bytes, unsigned states, bool writes,
                       std::string_view access) const {
  if (bytes == 0) return;
  const auto* begin = static_cast<const std::byte*>(data);
  const Bank* bank = bank_of(data);
  if (bank == nullptr) {
    auto found = shared_.upper_bound(begin);
    const bool is_inside =
        found != shared_.begin() && distance(begin, (--found)->second.end) >= bytes;
    if (!is_inside)
      fail("{} {} bytes at {}, out of the bounds of every memory and buffer", access, bytes,
           name(data));
    if (writes && !found->second.writable)
      fail("{} {}, which is a constant or an input", access, name(data));
    return;
  }
  const int64_t offset = distance(bank->begin, data);
  if (offset < 0 || offset + bytes > bank->size) {
    fail("{} {} bytes at {}, out of the bounds of the {} bytes that were planned", access, bytes,
         name(data), bank->size);
  }
  const State* first = bank->states.data() + offset;
  const auto is_wrong = [&](State state) { return (states & any_of({state})) == 0; };
  // Nearly always all the bytes have the same state, which one memcmp confirms quickly.
  if (!is_wrong(*first) && std::memcmp(first, first + 1, bytes - 1) == 0) return;
  const State* wrong = std::find_if(first, first + bytes, is_wrong);
  if (wrong != first + bytes)
    fail("{} {}, which {}", access, name(begin + (wrong - first)), describe(*wrong));
}

void Memories::mark(const void* data, int64_t bytes, State state) {
  auto* bank = const_cast<Bank*>(bank_of(data));
  if (bank == nullptr || bytes == 0) return;
  const int64_t offset = distance(bank->begin, data);
  std::fill_n(bank->states.begin() + offset, bytes, state);
  if (state != State::valid && state != State::leaving)
    std::memset(bank->begin + offset, poison, bytes);
}

void Memories::remember(int unit) {
  watched_ = &banks_[index_of(0, unit)];
  const Blob& nearest = watched_->bytes;
  remembered_.assign(nearest.data(), nearest.data() + nearest.size());
}

void Memories::excuse(const void* data, int64_t bytes) {
  if (bytes > 0 && watched_ != nullptr && bank_of(data) == watched_) {
    std::memcpy(remembered_.data() + distance(watched_->bytes.data(), data), data, bytes);
  }
}

const std::byte* Memories::first_change() const {
  const std::byte* now = watched_->bytes.data();
  if (std::memcmp(remembered_.data(), now, remembered_.size()) == 0) return nullptr;
  return std::mismatch(remembered_.begin(), remembered_.end(), now).second;
}

}  // namespace lamina::core
