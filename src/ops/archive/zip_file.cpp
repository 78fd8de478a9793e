#include "ops/archive/zip_file.h"

#include <unistd.h>

#include <algorithm>

#include "base/codec.h"
#include "ops/archive/libarchive_util.h"

namespace bigdir::ops {
namespace {

Error zip_failure(zip_error_t* error) {
  const int code = zip_error_code_zip(error);
  if (code == ZIP_ER_MEMORY) return Error(ENOMEM);
  if (code == ZIP_ER_NOPASSWD) return {EBADMSG, "it is encrypted"};
  return {EBADMSG, zip_error_strerror(error)};
}

// What libzip reads of one member, after `prefix`.
class ZipMemberBytes final : public ByteSource {
 public:
  ZipMemberBytes(zip_file_t* member, std::string& buffer, std::string prefix)
      : member_(member), buffer_(buffer), prefix_(std::move(prefix)) {}
  ~ZipMemberBytes() override { zip_fclose(member_); }

 private:
  Result<std::string_view> read_block() override {
    if (!std::exchange(has_begun_, true) && !prefix_.empty()) return std::string_view(prefix_);
    const zip_int64_t count = zip_fread(member_, buffer_.data(), buffer_.size());
    if (count < 0) return zip_failure(zip_file_get_error(member_));
    return std::string_view(buffer_.data(), count);
  }

  zip_file_t* const member_;
  std::string& buffer_;
  const std::string prefix_;
  bool has_begun_ = false;
};

// A local header that makes a member's compressed bytes a zip stream (APPNOTE.TXT 4.3.7 and 4.5.3).
std::string zip_local_header(const zip_stat_t& member) {
  Encoder<64> header;
  header.bytes("PK\3\4");
  header.fixed(63, 4);  // The version needed, 6.3, and no flags.
  header.fixed(member.comp_method, 2);
  header.fixed(0, 4);  // Time and date.
  header.fixed(member.crc, 4);
  header.fixed(UINT64_MAX, 8);  // Both sizes are in the Zip64 field.
  header.fixed(1, 2);           // The length of the name.
  header.fixed(20, 2);          // The length of the Zip64 field.
  header.bytes("x");
  header.fixed(0x0010'0001, 4);  // The Zip64 field has ID 1 and 16 bytes of data.
  header.fixed(member.size, 8);
  header.fixed(member.comp_size, 8);
  return std::string(header.view());
}

// Decompresses a member with libarchive, which has more methods: LZMA, xz, zstd and PPMd.
class ZipMemberDecoder final : public ByteSource {
 public:
  ZipMemberDecoder(zip_file_t* compressed, std::string& buffer, const zip_stat_t& member)
      : bytes_(compressed, buffer, zip_local_header(member)), reader_(bytes_) {}

  Status open() {
    archive_read_support_format_zip_streamable(reader_.handle());
    return reader_.open_entry();
  }

 private:
  Result<std::string_view> read_block() override { return reader_.read_block(); }

  ZipMemberBytes bytes_;
  SourceReader reader_;
};

}  // namespace

ZipFile::~ZipFile() {
  if (handle_ != nullptr) zip_discard(handle_);
}

Result<bool> ZipFile::open() {
  const off_t end = ::lseek(file_.fd.get(), 0, SEEK_END);
  if (end < 0) return Error(errno);
  end_ = std::max<uint64_t>(end, start_);
  Result<bool> opened = try_open();
  if (handle_ != nullptr || !failure_.ok()) return opened;
  const uint64_t prefix_bytes = TRY(unrecorded_prefix_bytes());
  if (prefix_bytes == 0) return opened;
  start_ += prefix_bytes;
  return try_open();
}

Result<bool> ZipFile::try_open() {
  const auto callback = [](void* self, void* data, zip_uint64_t size, zip_source_cmd_t command) {
    return static_cast<ZipFile*>(self)->source_callback(data, size, command);
  };
  zip_error_t error{};
  zip_source_t* source = zip_source_function_create(callback, this, &error);
  if (source != nullptr) handle_ = zip_open_from_source(source, ZIP_RDONLY, &error);
  if (handle_ != nullptr) return true;
  zip_source_free(source);
  const bool is_no_zip = zip_error_code_zip(&error) == ZIP_ER_NOZIP;
  const Error cause = zip_failure(&error);
  zip_error_fini(&error);
  TRY(failure_);
  if (is_no_zip) return false;
  return cause;
}

// After `cat script app.zip`, the offsets in the zip fall short by the length of the script. The
// difference is found from the end record's real and recorded positions (APPNOTE.TXT 4.3.16).
Result<uint64_t> ZipFile::unrecorded_prefix_bytes() {
  const uint64_t tail_start = position_ =
      end_ - start_ - std::min<uint64_t>(end_ - start_, buffer_.size());
  const std::string_view tail(buffer_.data(), TRY(read(buffer_)));
  const size_t found = tail.rfind("PK\5\6");
  if (found == std::string_view::npos) return 0U;
  Decoder record(tail.substr(found));
  record.bytes(12);
  const uint64_t directory_bytes = record.fixed(4);
  const uint64_t recorded = record.fixed(4) + directory_bytes;
  return record.ok() && recorded < tail_start + found ? tail_start + found - recorded : 0;
}

Result<std::unique_ptr<ByteSource>> ZipFile::contents(const zip_stat_t& member) {
  const bool is_known = zip_compression_method_supported(member.comp_method, 0) != 0 ||
                        member.encryption_method != ZIP_EM_NONE;
  zip_file_t* opened = zip_fopen_index(handle_, member.index, is_known ? 0 : ZIP_FL_COMPRESSED);
  if (opened == nullptr) return zip_failure(zip_get_error(handle_));
  if (is_known) return std::make_unique<ZipMemberBytes>(opened, buffer_, "");
  auto decoder = std::make_unique<ZipMemberDecoder>(opened, buffer_, member);
  TRY(decoder->open());
  return decoder;
}

zip_int64_t ZipFile::source_callback(void* data, zip_uint64_t size, zip_source_cmd_t command) {
  switch (command) {
    case ZIP_SOURCE_SUPPORTS:
      return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_READ: {
      const Result<size_t> count = read({static_cast<char*>(data), size});
      if (count.ok()) return static_cast<zip_int64_t>(*count);
      failure_ = count.error();
      zip_error_set(&error_, ZIP_ER_READ, count.code());
      return -1;
    }
    case ZIP_SOURCE_SEEK: {
      const zip_int64_t reached =
          zip_source_seek_compute_offset(position_, end_ - start_, data, size, &error_);
      if (reached >= 0) position_ = reached;
      return std::min<zip_int64_t>(reached, 0);
    }
    case ZIP_SOURCE_TELL:
      return static_cast<zip_int64_t>(position_);
    case ZIP_SOURCE_STAT: {
      auto& status = *static_cast<zip_stat_t*>(data);
      zip_stat_init(&status);
      status.valid = ZIP_STAT_SIZE;
      status.size = end_ - start_;
      return sizeof status;
    }
    case ZIP_SOURCE_ERROR:
      return zip_error_to_data(&error_, data, size);
    case ZIP_SOURCE_OPEN:
      position_ = 0;
      return 0;
    default:
      return 0;
  }
}

Result<size_t> ZipFile::read(std::span<char> into) {
  TRY(sink_.poll());
  const ssize_t count = TEMP_FAILURE_RETRY(
      ::pread(file_.fd.get(), into.data(), into.size(), static_cast<off_t>(start_ + position_)));
  if (count < 0) return Error(errno);
  position_ += count;
  return count;
}

}  // namespace bigdir::ops
