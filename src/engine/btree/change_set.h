#pragma once

#include <array>
#include <memory_resource>
#include <optional>
#include <string_view>

#include "engine/btree/key_map.h"

namespace bigdir {

// What happened to one key. The bytes belong to whoever made the change.
struct KeyChange {
  enum class State : uint8_t {
    kValue,
    kErased,
    kDirtyPage,  // The bytes are the page itself, which has no pointer yet.
  };

  char* data = nullptr;
  uint16_t size = 0;
  State state = State::kErased;
  // Nothing older has this key, so erasing it needs no tombstone.
  bool is_new = false;
  // The commit whose log holds the bytes, or 0.
  uint32_t epoch = 0;

  std::string_view bytes() const { return {data, size}; }
};

// Whether the first key of an object is near those of the object before it.
enum class Spacing : bool { kClose, kApart };

// Sorted changes that lie over a tree, or over older changes.
class ChangeSet {
  using Map = KeyMap<KeyChange>;
  static constexpr size_t kKinds = 8;
  static constexpr uint64_t kBytesPerChange = 48;  // With the slack of the maps' leaves.

 public:
  // Walks the changed keys in order. Any change to the set ends its use.
  class Cursor {
   public:
    Cursor(const ChangeSet& set, Key from);
    const ChangeSet& set() const { return *set_; }
    // kEndKey at the end.
    Key key() const { return key_; }
    const KeyChange& change() const { return at_->second; }
    void next() {
      if (++at_ == map_->end()) return skip_exhausted_maps();
      key_ = at_->first;
      __builtin_prefetch(&*at_ + 8);
    }

   private:
    void skip_exhausted_maps();

    const ChangeSet* set_;
    const Map* map_;
    Map::Iterator at_;
    Key key_;
  };

  ChangeSet() = default;
  explicit ChangeSet(std::pmr::memory_resource* memory);
  static const ChangeSet& none();

  const KeyChange* find(Key key) const { return maps_[map_index(key)].find(key); }
  KeyChange* find(Key key) { return maps_[map_index(key)].find(key); }
  // The change for `key`, and whether there was none until now.
  std::pair<KeyChange*, bool> emplace(Key key, Spacing spacing = Spacing::kClose);
  void erase(Key key);
  void erase(KeyRange range);

  // If an erased range hides older records at `key`: where it ends.
  std::optional<Key> hidden_until(Key key) const {
    return holes_.empty() ? std::nullopt : end_of_hole_at(key);
  }
  // Where the next erased range begins after `key`, or kEndKey.
  Key next_hidden(Key key) const { return holes_.empty() ? kEndKey : next_hole(key); }
  bool hides_any(KeyRange range) const;

  bool empty() const { return size_ == 0 && holes_.empty(); }
  uint64_t size() const { return size_ + holes_.size(); }
  uint64_t memory_bytes() const { return size() * kBytesPerChange; }
  // How many clusters of adjacent keys the changes form, each of which is likely to touch a leaf.
  uint64_t clusters() const { return clusters_; }

 private:
  std::optional<Key> end_of_hole_at(Key key) const;
  Key next_hole(Key key) const;
  static size_t map_index(Key key) { return std::min<size_t>(key.kind(), kKinds - 1); }

  // A map for each kind of record, since new keys mostly come last among their kind.
  std::array<Map, kKinds> maps_;
  // Erased ranges, from end to begin, apart from each other. Changes within them are newer.
  KeyMap<Key> holes_;
  uint64_t size_ = 0;
  uint64_t clusters_ = 0;
};

}  // namespace bigdir
