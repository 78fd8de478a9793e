#pragma once

#include <memory>

#include "engine/backend/backend.h"

namespace bigdir {

// Passes every call on to another backend, which outlives it. A base for those that change a few.
class ForwardingBackend : public Backend {
 public:
  explicit ForwardingBackend(Backend& inner) : inner_(inner) {}
  // It would be chosen over that one for a backend of this kind, and skip it.
  ForwardingBackend(const ForwardingBackend&) = delete;

  BackendTraits traits() const override { return inner_.traits(); }
  const std::string& name() const override { return inner_.name(); }
  uint64_t segment_bytes() const override { return inner_.segment_bytes(); }
  Cipher* cipher() const override { return inner_.cipher(); }
  void format(uint64_t segment_bytes) override { inner_.format(segment_bytes); }

  Result<std::string> read_superblock() override { return inner_.read_superblock(); }
  Result<std::string> first_superblock() override { return inner_.first_superblock(); }
  Status write_superblock(std::string_view superblock) override {
    return inner_.write_superblock(superblock);
  }

  Status read(SegmentId segment, uint64_t offset, std::span<char> into) override {
    return inner_.read(segment, offset, into);
  }
  Status write(SegmentId segment, uint64_t offset, std::string_view bytes) override {
    return inner_.write(segment, offset, bytes);
  }
  void expect_no_reads(SegmentId segment, uint64_t offset, uint64_t length) override {
    inner_.expect_no_reads(segment, offset, length);
  }
  Status seal(SegmentId segment) override { return inner_.seal(segment); }
  SegmentPlace place_of(SegmentId segment) const override { return inner_.place_of(segment); }
  Status copy_segment(const SegmentPlace& from, SegmentId to, uint64_t length) override {
    return inner_.copy_segment(from, to, length);
  }
  Status sync() override { return inner_.sync(); }
  Status remove(SegmentId segment) override { return inner_.remove(segment); }
  Status remove_all_but(std::span<const SegmentId> keep) override {
    return inner_.remove_all_but(keep);
  }

  Status reserve(uint32_t slot) override { return inner_.reserve(slot); }
  Status release(uint32_t slot, uint64_t offset) override { return inner_.release(slot, offset); }
  Status release_from(uint32_t slot) override { return inner_.release_from(slot); }
  Result<uint64_t> free_bytes() override { return inner_.free_bytes(); }

  Status pin(uint64_t snapshot, PinMode mode) override { return inner_.pin(snapshot, mode); }
  void set_pending(uint64_t epoch, bool is_pending) override {
    inner_.set_pending(epoch, is_pending);
  }
  void begin_closing() override { inner_.begin_closing(); }
  void report(Stats& stats) override { inner_.report(stats); }

 protected:
  Backend& inner() const { return inner_; }

 private:
  Backend& inner_;
};

// For whatever wants to own a backend, when this one outlives it.
inline std::unique_ptr<Backend> borrow(Backend& backend) {
  return std::make_unique<ForwardingBackend>(backend);
}

}  // namespace bigdir
