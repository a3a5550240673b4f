//! The three messages that open a connection and prove that both ends hold the same key.
//!
//! The dialer says hello with a fresh nonce; the acceptor's welcome adds its own; the dialer
//! confirms. Each message is signed, so none can be replayed into another connection, and a
//! stranger hears nothing but [`BUSY`].

use serde::{Deserialize, Serialize};

use super::card::prefix;

/// The size of every greeting on the wire.
pub const GREETING: usize = 128;
/// Ends in the version of the wire format.
const MAGIC: &[u8; 8] = b"FerryTC1";
/// Said in place of a welcome to a dialer for whom there is no room yet.
pub const BUSY: &[u8] = b"FerryTC1 call again";
const SIGNED: usize = GREETING - blake3::OUT_LEN;

/// A process, as all jobs know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Name {
    pub job: u64,
    pub rank: u32,
}

/// What signs greetings, derived from a shared secret.
#[derive(Clone, Copy)]
pub struct Key {
    signing: [u8; 32],
    /// Says in the open which key is meant.
    pub realm: Realm,
}

pub type Realm = [u8; 8];

impl Key {
    pub fn new(secret: &[u8]) -> Self {
        let signing = blake3::derive_key("Ferry MPI tcp greeting", secret);
        Self { signing, realm: prefix(blake3::keyed_hash(&signing, b"realm")) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Hello,
    Welcome,
    Confirm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Greeting {
    pub stage: Stage,
    pub realm: Realm,
    pub dialer: Name,
    pub acceptor: Name,
    /// The dialer's interface, then the acceptor's. So are the nonces ordered.
    pub interfaces: [u8; 2],
    /// Of two connections that share an interface, both ends keep the one with more.
    pub priority: u32,
    pub checksum: bool,
    pub nonces: [[u8; 16]; 2],
}

impl Greeting {
    pub fn sign(&self, key: &Key) -> [u8; GREETING] {
        let mut bytes = [0; GREETING];
        bytes[..MAGIC.len()].copy_from_slice(MAGIC);
        postcard::to_slice(self, &mut bytes[MAGIC.len()..SIGNED]).expect("every greeting fits");
        let signature = blake3::keyed_hash(&key.signing, &bytes[..SIGNED]);
        bytes[SIGNED..].copy_from_slice(signature.as_bytes());
        bytes
    }

    /// What `bytes` claim, which says which key to [check](is_signed) them with.
    pub fn claimed(bytes: &[u8; GREETING]) -> Option<Self> {
        postcard::from_bytes(bytes[..SIGNED].strip_prefix(MAGIC)?).ok()
    }

    /// The answer to this hello.
    pub fn welcome(&self, nonce: [u8; 16], checksum: bool) -> Self {
        let (nonces, checksum) = ([self.nonces[0], nonce], self.checksum || checksum);
        Self { stage: Stage::Welcome, nonces, checksum, ..*self }
    }

    /// The answer to this welcome.
    pub fn confirm(&self) -> Self {
        Self { stage: Stage::Confirm, ..*self }
    }

    /// The genuine answer to this greeting, if that is what `bytes` are.
    pub fn answer_in(&self, bytes: &[u8; GREETING], key: &Key) -> Option<Self> {
        let answer = Self::claimed(bytes).filter(|_| is_signed(bytes, key))?;
        let expected = match self.stage {
            Stage::Hello => self.welcome(answer.nonces[1], answer.checksum),
            _ => self.confirm(),
        };
        (answer == expected).then_some(answer)
    }
}

pub fn is_signed(bytes: &[u8; GREETING], key: &Key) -> bool {
    // A `Hash` compares in constant time.
    blake3::keyed_hash(&key.signing, &bytes[..SIGNED]) == bytes[SIGNED..]
}

/// Whether these first bytes could become a greeting.
pub fn begins_well(bytes: &[u8]) -> bool {
    bytes.iter().zip(MAGIC).all(|(byte, magic)| byte == magic)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hello(key: &Key) -> Greeting {
        let largest = Name { job: u64::MAX, rank: u32::MAX };
        Greeting {
            stage: Stage::Hello,
            realm: key.realm,
            dialer: largest,
            acceptor: largest,
            interfaces: [255; 2],
            priority: u32::MAX,
            checksum: false,
            nonces: [[1; 16], [0; 16]],
        }
    }

    #[test]
    fn only_the_genuine_answer_is_taken() {
        let key = Key::new(b"ours");
        let (hello, welcome) = (hello(&key), hello(&key).welcome([2; 16], true));
        assert_eq!(hello.answer_in(&welcome.sign(&key), &key), Some(welcome));
        assert!(welcome.answer_in(&welcome.confirm().sign(&key), &key).is_some());

        assert_eq!(hello.answer_in(&welcome.sign(&Key::new(b"theirs")), &key), None);
        assert_eq!(hello.answer_in(&hello.sign(&key), &key), None, "reflected");
        let replayed = hello.welcome([3; 16], true).confirm();
        assert_eq!(welcome.answer_in(&replayed.sign(&key), &key), None);
    }

    #[test]
    fn altered_greetings_are_refused() {
        let (key, mut rng) = (Key::new(b"ours"), fastrand::Rng::with_seed(1));
        let (hello, genuine) = (hello(&key), hello(&key).welcome([2; 16], true).sign(&key));
        for _ in 0..5000 {
            let mut bytes = genuine;
            for _ in 0..rng.usize(1..20) {
                bytes[rng.usize(..GREETING)] = rng.u8(..);
            }
            assert_eq!(hello.answer_in(&bytes, &key).is_some(), bytes == genuine);
        }
    }
}
