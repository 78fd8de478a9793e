#include "engine/btree/node.h"

#include <algorithm>
#include <span>

#include "base/prefetch.h"

namespace bigdir {
namespace {

// What a key and the end of its value usually take.
constexpr size_t kItemOverheadBytes = 6;
// Columns are read and written a word at a time.
constexpr size_t kWordBytes = sizeof(uint64_t);

template <class Item, class Field>
void encode_column(std::span<const Item> items, Field field, std::string& out) {
  uint64_t least = field(items.front());
  uint64_t most = least;
  for (const Item& item : items) {
    least = std::min<uint64_t>(least, field(item));
    most = std::max<uint64_t>(most, field(item));
  }
  const size_t width = width_of(most - least);
  Encoder<1 + kMaxNumberBytes> header;
  header.byte(width);
  header.number(least);
  size_t at = out.append(header.view()).size();
  out.resize(at + items.size() * width + kWordBytes);
  for (const Item& item : items) {
    const uint64_t distance = field(item) - least;
    std::memcpy(&out[at], &distance, kWordBytes);
    at += width;
  }
  out.resize(at);
}

}  // namespace

Result<NodeRef> Node::parse(std::string_view payload) {
  // The bytes follow the node, since each further page of memory is a miss in the TLB.
  static_assert(std::is_trivially_destructible_v<Node> && alignof(Node) <= kWordBytes);
  const size_t words = divide_up(sizeof(Node) + payload.size(), kWordBytes) + 1;
  auto memory = std::make_shared_for_overwrite<uint64_t[]>(words);
  Node* const node = new (memory.get()) Node;
  char* const bytes = reinterpret_cast<char*>(node + 1);
  std::memset(copy_bytes(payload, bytes), 0, kWordBytes);
  node->memory_bytes_ = words * kWordBytes;
  if (!node->decode({bytes, payload.size()})) return damaged("tree node");
  return NodeRef(std::move(memory), node);
}

Node::Column Node::decode_column(Decoder& in) const {
  Column column;
  column.width = in.byte();
  if (column.width > kWordBytes) in.fail();
  column.mask = column.width >= kWordBytes ? ~uint64_t{0} : (uint64_t{1} << 8 * column.width) - 1;
  column.least = in.number();
  column.data = in.bytes(size_ * column.width).data();
  return column;
}

bool Node::decode(std::string_view payload) {
  Decoder in(payload);
  level_ = in.byte();
  size_ = in.number<uint16_t>();
  ids_ = decode_column(in);
  offsets_ = decode_column(in);
  ends_ = decode_column(in);
  const std::string_view values = in.rest();
  values_ = values.data();
  if (!in.ok() || size_ == 0 || level_ > kMaxTreeLevel) return false;

  uint64_t end = 0;
  for (size_t i = 0; i < size_; ++i) {
    if (ends_.at(i) - end > kMaxValueBytes) return false;
    end = ends_.at(i);
  }
  Key before = key(0);
  for (size_t i = 1; i < size_; ++i) {
    if (!(before < key(i))) return false;
    before = key(i);
  }
  first_ = key(0);
  last_ = key(size_ - 1);
  mean_value_bytes_ = values.size() * 256 / size_;
  return end == values.size() && last_ < kEndKey;
}

// Inode numbers, positions and pages are consecutive, so a key's distance from the first is most
// often its index, or else in proportion to it. So the key, its bounds and its value can be fetched
// from memory all at once.
size_t Node::lower_bound(Key wanted) const {
  if (!(first_ < wanted)) return 0;
  if (last_ < wanted) return size_;
  const bool is_one_object = first_.id == last_.id;
  const uint64_t span = is_one_object ? last_.offset - first_.offset : last_.id - first_.id;
  uint64_t guess = is_one_object ? wanted.offset - first_.offset : wanted.id - first_.id;
  if (span + 1 != size_) {
    guess =
        static_cast<uint64_t>(static_cast<double>(guess) / static_cast<double>(span) * (size_ - 1));
  }
  prefetch_line(ends_.data + guess * ends_.width);
  prefetch_line(values_ + guess * mean_value_bytes_ / 256);
  if (key(guess) == wanted) return guess;

  constexpr size_t kNear = 4;
  const size_t low = guess - std::min<size_t>(guess, kNear);
  const size_t high = std::min<size_t>(guess + kNear, size_ - 1);
  if (!(key(low) < wanted)) return search(wanted, 0, low);
  return key(high) < wanted ? search(wanted, high, size_ - 1) : search(wanted, low, high);
}

size_t Node::search(Key wanted, size_t below, size_t not_below) const {
  for (size_t count = not_below - below; count > 1; count -= count / 2)
    below += count / 2 * static_cast<size_t>(key(below + count / 2) < wanted);
  return below + 1;
}

void NodeBuilder::add(Key key, std::string_view value) {
  values_.append(value);
  items_.emplace_back() = {key, values_.size()};
}

size_t NodeBuilder::weight(size_t count) const {
  return count == 0 ? 0 : items_[count - 1].end + count * kItemOverheadBytes;
}

std::string NodeBuilder::take(uint8_t level, size_t limit) {
  size_t count = items_.size();
  while (count > 1 && weight(count) > limit) --count;
  const std::span<const Item> taken(items_.data(), count);
  const size_t value_bytes = taken.back().end;

  Encoder<1 + kMaxNumberBytes> header;
  header.byte(level);
  header.number(count);
  std::string payload;
  payload.reserve(weight(count) + 64);
  payload.append(header.view());
  encode_column(taken, [](const Item& item) { return item.key.id; }, payload);
  encode_column(taken, [](const Item& item) { return item.key.offset; }, payload);
  encode_column(taken, [](const Item& item) { return item.end; }, payload);
  payload.append(values_, 0, value_bytes);

  values_.erase(0, value_bytes);
  items_.erase(items_.begin(), items_.begin() + static_cast<ptrdiff_t>(count));
  for (Item& item : items_) item.end -= value_bytes;
  return payload;
}

}  // namespace bigdir
