#include <gmock/gmock.h>

#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

using testing::HasSubstr;

// Long and not text, so that they take no slow hash.
class Encryption : public MountTest {
 protected:
  void SetUp() override {
    MountTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    put_file("key", std::string(32, '\xff'));
    put_file("other", std::string(32, '\xfe'));
    sh("mkdir tree; echo 'secret contents' >tree/secret-name; bigdir create v --key-file key;"
       "bigdir import tree v:/ --key-file key");
  }

  // Runs `command` on a terminal, and types a line at each question. Returns all that was shown.
  static std::string converse(const std::string& command, const std::string& lines) {
    put_file("converse.py", R"(
import os, pty, sys, termios
child, terminal = pty.fork()
if child == 0:
    os.execvp("sh", ["sh", "-c", sys.argv[1] + "; echo code $?; stty -a"])
shown, lines = b"", sys.argv[2:]
while True:
    try:
        shown += os.read(terminal, 4096)
    except OSError:
        break
    if lines and shown.endswith(b": ") and not termios.tcgetattr(terminal)[3] & termios.ECHO:
        os.write(terminal, lines.pop(0).replace("^C", "\3").encode() + b"\n")
print(shown.decode())
)");
    return sh("python3 converse.py '" + command + "' " + lines);
  }
};

TEST_F(Encryption, TheKeyComesFromAFlagAnOptionOrTheEnvironment) {
  for (const std::string command :
       {"bigdir cat v:/secret-name --key-file key", "bigdir cat v:/secret-name -o key_file=key",
        "BIGDIR_KEY_FILE=key bigdir cat v:/secret-name",
        "BIGDIR_KEY_FILE=other bigdir cat v:/secret-name --key-file other --key-file <(cat key; "
        "echo)"}) {
    EXPECT_EQ(sh(command), "secret contents\n");
  }
  sh("bigdir mount --key-file <(cat key) v mnt; cmp mnt/secret-name tree/secret-name; bigdir "
     "umount mnt");
  EXPECT_EQ(sh("grep -c secret v || true"), "0\n");
}

TEST_F(Encryption, AKeyThatIsMissingOrWrongIsNamed) {
  EXPECT_THAT(refusal("setsid -w bigdir ls v:/"), HasSubstr("it needs a key"));
  EXPECT_THAT(refusal("bigdir mount -o key_file=other v mnt"),
              HasSubstr("v: wrong key or passphrase"));
  EXPECT_THAT(refusal("bigdir info v --key-file absent"), HasSubstr("key file absent: No such"));
  EXPECT_THAT(refusal("bigdir info v --key-file /dev/null"), HasSubstr("it is empty"));
  EXPECT_THAT(refusal("bigdir info v --key-file /dev/zero"), HasSubstr("larger than 64 KiB"));
  EXPECT_THAT(refusal("setsid -w bigdir create new --encrypt"), HasSubstr("it needs a key"));
  sh("test ! -e new; bigdir check v --key-file key");
}

TEST_F(Encryption, APlainVolumeCannotPassForAnEncryptedOne) {
  sh("export BIGDIR_KEY_FILE=key; bigdir create plain; bigdir ls plain:/");
  for (const std::string command :
       {"bigdir import tree plain:/ --key-file key", "bigdir mount -o encrypt plain mnt",
        "bigdir passwd plain --new-key-file key",
        "BIGDIR_KEY_FILE=key bigdir copy --update v plain"}) {
    EXPECT_THAT(refusal(command), HasSubstr("plain: it is not encrypted"));
  }
}

TEST_F(Encryption, EveryVerbWorksAndWhatItMakesIsEncrypted) {
  EXPECT_EQ(
      sh("export BIGDIR_KEY_FILE=key; bigdir snapshot create v then; bigdir copy v copy;"
         "bigdir import tree v:/more; bigdir diff v then | grep -c more/secret-name; bigdir copy "
         "--update v copy;"
         "bigdir salvage v saved >&2; bigdir snapshot rollback v then; bigdir compact v >&2;"
         "for v in v copy saved; do bigdir check --repair $v >&2; bigdir ls $v:/ | wc -l; done"),
      "1\n1\n2\n2\n");
  EXPECT_EQ(sh("cat v copy saved | grep -c secret || true"), "0\n");
  EXPECT_THAT(sh("bigdir info --json saved --key-file key"), HasSubstr(R"("encrypted":true)"));
  EXPECT_THAT(
      refusal("bigdir create new --key-file key; bigdir copy --update v new --key-file key"),
      HasSubstr("another volume"));
}

TEST_F(Encryption, TheDiskCacheHoldsOnlyCiphertext) {
  sh("bigdir import --create tree plain:/; bigdir cat plain:/secret-name -o cache=$PWD/clear;"
     "bigdir cat v:/secret-name -o key_file=key,cache=$PWD/sealed");
  EXPECT_NE(sh("find sealed -type f -size +1"), "");
  EXPECT_EQ(sh("grep -rl 'secret contents' clear sealed | cut -d/ -f1 | uniq"), "clear\n");
}

TEST_F(Encryption, VerbsWorkOnALiveMount) {
  mount("-o key_file=key v");
  sh("echo new >mnt/new; bigdir snapshot create mnt then; bigdir ls mnt;"
     "for verb in check compact info; do bigdir $verb mnt --key-file key; done; bigdir copy mnt "
     "copy --key-file key");
  EXPECT_THAT(refusal("bigdir passwd mnt --key-file other --new-key-file other"),
              HasSubstr("wrong key"));
  sh("bigdir passwd mnt --key-file key --new-key-file other; bigdir check mnt --key-file other; "
     "echo later >mnt/later");
  unmount();
  EXPECT_THAT(refusal("bigdir ls v:/ --key-file key"), HasSubstr("wrong key"));
  EXPECT_EQ(sh("bigdir cat v:/later copy:/new --key-file other --key-file key"), "later\nnew\n");
}

TEST_F(Encryption, PasswdRewritesNoDataAndAnUpdatedCopyFollows) {
  sh("bigdir copy v copy --key-file key; cp v before; bigdir passwd v --key-file key "
     "--new-key-file other; cmp -i 2M v before");
  EXPECT_THAT(refusal("bigdir ls v:/ --key-file key"), HasSubstr("wrong key"));
  sh("bigdir ls copy:/ --key-file key; bigdir copy --update v copy --key-file other; bigdir check "
     "copy --key-file other");
}

TEST_F(Encryption, PasswdRefusesABranchAndDiffAPlainVolume) {
  mount("-o branch,key_file=key v");
  EXPECT_THAT(refusal("bigdir passwd mnt --key-file key --new-key-file other"),
              HasSubstr("name the volume itself"));
  unmount();
  sh("bigdir create plain; bigdir snapshot create plain then");
  EXPECT_THAT(refusal("bigdir diff plain then -o encrypt"), HasSubstr("not encrypted"));
}

TEST_F(Encryption, APassphraseIsAskedForUnseen) {
  EXPECT_THAT(converse("bigdir create typed --encrypt", "sesame sesami"), HasSubstr("differ"));
  EXPECT_THAT(converse("bigdir create typed --encrypt", "sesame sesame"), HasSubstr("code 0"));
  const std::string shown = converse("bigdir compact typed", "sesami sesame");
  EXPECT_THAT(shown, AllOf(HasSubstr("Wrong. Passphrase of typed"), HasSubstr("code 0"),
                           Not(HasSubstr("sesam"))));
  EXPECT_THAT(converse("bigdir mount typed mnt", "ses^C"),
              AllOf(HasSubstr("no passphrase was given"), HasSubstr(" echo ")));
  sh("bigdir ls typed:/ --key-file <(echo sesame)");
}

}  // namespace
}  // namespace bigdir::test
