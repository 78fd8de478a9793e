#include "engine/backend/s3/bucket_inbox.h"

#include "engine/backend/s3/superblock_object.h"

namespace bigdir {
namespace {

class BucketInbox final : public Inbox {
 public:
  explicit BucketInbox(std::unique_ptr<s3::Client> client) : client_(std::move(client)) {}

  Status put(const std::string& name, std::string_view message) override {
    const auto sent = client_->put(folder_ + name, message, {}, client_->full_deadline());
    return sent.ok() || sent.code() == EEXIST ? Status() : sent.error();
  }

  Result<std::optional<std::string>> get(const std::string& name) override {
    Result<s3::Object> found = client_->get(folder_ + name, std::nullopt, client_->full_deadline());
    if (found.code() == ENOENT) return std::nullopt;
    return TRY(std::move(found)).bytes;
  }

  Status remove(const std::string& name) override {
    return client_->remove(folder_ + name, client_->short_deadline());
  }

  Result<std::vector<std::string>> list() override {
    std::vector<std::string> names = TRY(client_->list(folder_));
    for (std::string& name : names) name.erase(0, folder_.size());
    return names;
  }

 private:
  const std::string folder_ = "bigdir.inbox/";
  const std::unique_ptr<s3::Client> client_;
};

}  // namespace

std::unique_ptr<Inbox> open_bucket_inbox(std::unique_ptr<s3::Client> client) {
  return std::make_unique<BucketInbox>(std::move(client));
}

Status remove_bucket_superblock(s3::Client& client) {
  TRY(client.remove(s3::kProbeName, client.full_deadline()));
  return client.remove(s3::kSuperblockName, client.full_deadline());
}

}  // namespace bigdir
