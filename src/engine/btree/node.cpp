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

  // Copies, which the compiler can keep in registers.
  const Column ids = ids_;
  const Column offsets = offsets_;
  const Column ends = ends_;
  Key before = key(0);
  uint64_t end = ends.at(0);
  bool sound = end <= kMaxValueBytes && ends.at(size_ - 1) == values.size();
  for (size_t i = 1; i < size_; ++i) {
    const Key next{ids.at(i), offsets.at(i)};
    sound &= std::exchange(before, next) < next;
    sound &= ends.at(i) - end <= kMaxValueBytes;
    end = ends.at(i);
  }
  first_ = key(0);
  last_ = key(size_ - 1);
  mean_value_bytes_ = values.size() * 256 / size_;
  return sound && last_ < kEndKey;
}

// Inode numbers, positions and pages are consecutive, so a key's distance from the first is most
// often its index. Then the key, its bounds and its value are fetched from memory all at once.
size_t Node::lower_bound(Key wanted) const {
  const uint64_t guess =
      wanted.id == first_.id ? wanted.offset - first_.offset : wanted.id - first_.id;
  if (guess >= size_) return search(wanted);
  prefetch_line(ends_.data + guess * ends_.width);
  prefetch_line(values_ + guess * mean_value_bytes_ / 256);
  return key(guess) == wanted ? guess : search(wanted);
}

size_t Node::search(Key wanted) const {
  size_t first = 0;
  for (size_t count = size_; count > 1; count -= count / 2) {
    first += key(first + count / 2 - 1) < wanted ? count / 2 : 0;
  }
  return first + (key(first) < wanted ? 1 : 0);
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
