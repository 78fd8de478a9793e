#include "ops/archive/decompression.h"

#define ZLIB_CONST
#include <zlib.h>

#include "base/interrupt.h"
#include "base/units.h"

namespace bigdir::ops {
namespace {

constexpr std::string_view kGzipMagic = "\x1f\x8b";
constexpr size_t kMaxCompressionLayers = 8;

// libarchive skips gzip's checksum, so zlib reads this one format.
class GzipLayer final : public ByteSource {
 public:
  explicit GzipLayer(ByteSource& compressed) : compressed_(compressed) {}
  ~GzipLayer() override { inflateEnd(&stream_); }

  Status open() {
    constexpr int kGzipWrapper = 16;
    return inflateInit2(&stream_, kGzipWrapper + MAX_WBITS) == Z_OK ? Status() : Error(ENOMEM);
  }

 private:
  Result<std::string_view> read_block() override {
    TRY(check_interrupt());
    stream_.next_out = reinterpret_cast<Bytef*>(buffer_.data());
    stream_.avail_out = buffer_.size();
    while (stream_.avail_out == buffer_.size()) {
      if (input_.empty()) input_ = TRY(compressed_.next());
      if (!in_member_) {
        // As gzip does, this ignores whatever follows the last member.
        if (!input_.starts_with(kGzipMagic[0])) break;
        inflateReset(&stream_);
      }
      TRY(inflate_some());
    }
    return std::string_view(buffer_.data(), buffer_.size() - stream_.avail_out);
  }

  Status inflate_some() {
    stream_.next_in = reinterpret_cast<const Bytef*>(input_.data());
    stream_.avail_in = input_.size();
    const int result = inflate(&stream_, Z_NO_FLUSH);
    input_.remove_prefix(input_.size() - stream_.avail_in);
    in_member_ = result != Z_STREAM_END;
    if (result == Z_OK || result == Z_STREAM_END) return {};
    if (result == Z_MEM_ERROR) return Error(ENOMEM);
    return decode_error(compressed_, std::string("gzip: ") +
                                         (stream_.msg != nullptr ? stream_.msg : "unexpected end"));
  }

  ByteSource& compressed_;
  z_stream stream_{};
  bool in_member_ = false;
  std::string_view input_;
  std::string buffer_ = std::string(256 * kKiB, '\0');
};

// Every other compression that libarchive knows, or none.
class LibarchiveLayer final : public ByteSource {
 public:
  explicit LibarchiveLayer(ByteSource& compressed) : reader_(compressed) {}

  Status open() {
    for (const auto support :
         {archive_read_support_filter_bzip2, archive_read_support_filter_compress,
          archive_read_support_filter_grzip, archive_read_support_filter_lrzip,
          archive_read_support_filter_lz4, archive_read_support_filter_lzip,
          archive_read_support_filter_lzma, archive_read_support_filter_lzop,
          archive_read_support_filter_rpm, archive_read_support_filter_uu,
          archive_read_support_filter_xz, archive_read_support_filter_zstd,
          archive_read_support_format_raw}) {
      support(reader_.handle());
    }
    return reader_.open_entry();
  }

  bool is_passthrough() const {
    return archive_filter_code(reader_.handle(), 0) == ARCHIVE_FILTER_NONE;
  }

 private:
  Result<std::string_view> read_block() override {
    // One block of input may expand to gigabytes.
    TRY(check_interrupt());
    const Result<std::string_view> block = reader_.read_block();
    return block.ok() ? block : reader_.error();
  }

  SourceReader reader_;
};

}  // namespace

Result<Decompression> Decompression::open(ByteSource& input) {
  Decompression whole;
  for (ByteSource* compressed = &input; whole.layers_.size() < kMaxCompressionLayers;
       compressed = &whole.plain()) {
    const std::string_view head = TRY(compressed->peek(kGzipMagic.size()));
    if (head.empty()) return Error(EBADMSG, "it is empty");
    if (head.starts_with(kGzipMagic)) {
      auto layer = std::make_unique<GzipLayer>(*compressed);
      TRY(layer->open());
      whole.layers_.push_back(std::move(layer));
      continue;
    }
    auto layer = std::make_unique<LibarchiveLayer>(*compressed);
    TRY(layer->open());
    const bool is_last = layer->is_passthrough();
    whole.layers_.push_back(std::move(layer));
    if (is_last) return whole;
  }
  return Error(EBADMSG, "it is compressed too many times over");
}

Status Decompression::verify() const {
  for (size_t i = layers_.size() - 1; i-- > 0;) TRY(layers_[i]->drain());
  return {};
}

}  // namespace bigdir::ops
