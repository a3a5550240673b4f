//! An endpoint in a process of its own, driven from here, since some libraries allow a process
//! only one.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use ferry_params::Settings;
use ferry_transport::mtl::{Library, Mtl};
use ferry_transport::{BulkKey, Event, Frame, Header, Idle, Limits, PeerId, Token, Transport};
use serde::{Deserialize, Serialize};

/// Set for the process that serves an endpoint.
const SERVING: &str = "FERRY_TEST_SERVING";

/// A call or its result. Bytes follow each.
#[derive(Debug, Serialize, Deserialize)]
enum Word {
    Open { rank: u32, size: u32, secret: [u8; 32] },
    Meet(Vec<Vec<u8>>),
    Limits(usize, usize, usize),
    Send(PeerId, Header, usize),
    NextEvent,
    Expect(PeerId, Token, usize),
    SendBulk(PeerId, Token, BulkKey),
    IsDrained,
    Frame(PeerId, Header),
    BulkSent(Token),
    BulkReceived(Token),
    Lost(PeerId, String),
    Key(BulkKey),
    Yes,
    No,
}

pub struct Proxy {
    line: UnixStream,
    server: Child,
    limits: Limits,
    frame: Vec<u8>,
    landings: HashMap<Token, usize>,
}

/// Starts and connects `size` endpoints. In each of their processes this call is the server.
pub fn join(library: Library, size: u32) -> Vec<Proxy> {
    if std::env::var_os(SERVING).is_some() {
        serve(library);
        std::process::exit(0);
    }
    let mut secret = [0; 32];
    std::fs::File::open("/dev/urandom").unwrap().read_exact(&mut secret).unwrap();
    let [program, arguments @ ..] = crate::this_test();
    let start = |rank| {
        let (line, theirs) = UnixStream::pair().unwrap();
        let mut command = Command::new(&program);
        command
            .args(&arguments)
            .env(SERVING, "1")
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null());
        say(&line, &Word::Open { rank, size, secret }, &[]);
        (line, command.spawn().unwrap())
    };
    let servers: Vec<_> = (0..size).map(start).collect();
    let cards: Vec<_> = servers.iter().map(|(line, _)| hear(line).unwrap().1).collect();
    servers.iter().for_each(|(line, _)| say(line, &Word::Meet(cards.clone()), &[]));
    let proxy = |(line, server)| {
        let Some((Word::Limits(fragment, eager, bulk), _)) = hear(&line) else {
            panic!("no limits")
        };
        Proxy {
            line,
            server,
            limits: Limits { fragment, eager, bulk },
            frame: Vec::new(),
            landings: HashMap::new(),
        }
    };
    servers.into_iter().map(proxy).collect()
}

impl Proxy {
    fn call(&self, word: &Word, bytes: &[u8]) -> (Word, Vec<u8>) {
        say(&self.line, word, bytes);
        hear(&self.line).expect("the endpoint's process has ended")
    }
}

impl Transport for Proxy {
    fn name(&self) -> &'static str {
        "proxy"
    }

    fn limits(&self, _peer: PeerId) -> Limits {
        self.limits
    }

    fn try_send(
        &mut self,
        peer: PeerId,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        let has_room = matches!(self.call(&Word::Send(peer, header, len), &[]).0, Word::Yes);
        if has_room {
            let mut payload = vec![0; len];
            fill(payload.as_mut_ptr());
            self.call(&Word::Yes, &payload);
        }
        has_room
    }

    fn next_event(&mut self) -> Option<Event> {
        let word;
        (word, self.frame) = self.call(&Word::NextEvent, &[]);
        let (payload, len) = (self.frame.as_ptr(), self.frame.len());
        Some(match word {
            Word::Frame(peer, header) => Event::Frame(Frame { peer, header, payload, len }),
            Word::BulkSent(token) => Event::BulkSent(token),
            Word::BulkReceived(token) => {
                // SAFETY: the buffer that was lent for these bytes.
                unsafe { (self.landings[&token] as *mut u8).copy_from(payload, len) };
                Event::BulkReceived(token, len)
            }
            Word::Lost(peer, why) => Event::Lost(peer, why.into()),
            _ => return None,
        })
    }

    unsafe fn expect_bulk(
        &mut self,
        peer: PeerId,
        token: Token,
        buffer: *mut u8,
        len: usize,
    ) -> Option<BulkKey> {
        self.landings.insert(token, buffer as usize);
        if let Word::Key(key) = self.call(&Word::Expect(peer, token, len), &[]).0 {
            Some(key)
        } else {
            None
        }
    }

    unsafe fn send_bulk(
        &mut self,
        peer: PeerId,
        token: Token,
        key: BulkKey,
        data: *const u8,
        len: usize,
    ) -> bool {
        // SAFETY: the caller's promise.
        let data = unsafe { std::slice::from_raw_parts(data, len) };
        matches!(self.call(&Word::SendBulk(peer, token, key), data).0, Word::Yes)
    }

    fn is_drained(&self) -> bool {
        matches!(self.call(&Word::IsDrained, &[]).0, Word::Yes)
    }

    fn idle(&mut self) -> Idle {
        Idle::Until { fd: None, timeout: Some(Duration::ZERO) }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        _ = self.line.shutdown(std::net::Shutdown::Write);
        let status = self.server.wait().unwrap();
        assert!(status.success() || std::thread::panicking(), "{status}");
    }
}

fn serve(library: Library) {
    let line = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned().unwrap());
    let Some((Word::Open { rank, size, secret }, _)) = hear(&line) else { panic!("no job") };
    let (mut sources, mut landings) = (Vec::new(), HashMap::new());
    let mut mtl =
        Mtl::open(library, &Settings::defaults(), &crate::member(rank, size, secret), true)
            .unwrap();
    say(&line, &Word::Yes, &mtl.card());
    let answer = |is_so| if is_so { Word::Yes } else { Word::No };
    while let Some((word, bytes)) = next_call(&line, &mut mtl) {
        let mut output = Vec::new();
        let result = match word {
            Word::Meet(cards) => {
                (0..)
                    .zip(cards)
                    .filter(|(peer, _)| *peer != rank)
                    .for_each(|(peer, card)| mtl.add_peer(peer, &card));
                mtl.connect_all().unwrap();
                let Limits { fragment, eager, bulk } = mtl.limits(0);
                Word::Limits(fragment, eager, bulk)
            }
            Word::Send(peer, header, len) => answer(mtl.try_send(peer, header, len, |room| {
                say(&line, &Word::Yes, &[]);
                // SAFETY: there is room for the `len` bytes that come.
                unsafe { room.copy_from(hear(&line).unwrap().1.as_ptr(), len) };
            })),
            Word::Expect(peer, token, len) => {
                let buffer = landings.entry(token).or_insert(vec![0; len]).as_mut_ptr();
                // SAFETY: the buffer is kept until its transfer completes.
                unsafe { mtl.expect_bulk(peer, token, buffer, len) }.map_or(Word::No, Word::Key)
            }
            Word::SendBulk(peer, token, key) => {
                let data: &Vec<u8> = sources.push_mut(bytes);
                // SAFETY: the data outlives the endpoint.
                answer(unsafe { mtl.send_bulk(peer, token, key, data.as_ptr(), data.len()) })
            }
            Word::IsDrained => answer(mtl.is_drained()),
            _ => match mtl.next_event() {
                None => Word::No,
                Some(Event::Frame(frame)) => {
                    // SAFETY: valid until it is released.
                    output =
                        unsafe { std::slice::from_raw_parts(frame.payload, frame.len) }.to_vec();
                    mtl.release();
                    Word::Frame(frame.peer, frame.header)
                }
                Some(Event::BulkSent(token)) => Word::BulkSent(token),
                Some(Event::BulkReceived(token, len)) => {
                    output = landings[&token][..len].to_vec();
                    Word::BulkReceived(token)
                }
                Some(Event::Lost(peer, why)) => Word::Lost(peer, why.into()),
                Some(other) => panic!("{other:?}"),
            },
        };
        say(&line, &result, &output);
    }
}

/// PSM holds a sender until its receiver polls, so the library runs while no call is made.
fn next_call(line: &UnixStream, mtl: &mut Mtl) -> Option<(Word, Vec<u8>)> {
    let mut poll = libc::pollfd { fd: line.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: one valid entry.
    while unsafe { libc::poll(&mut poll, 1, 2) } == 0 {
        mtl.progress();
    }
    hear(line)
}

fn say(mut line: &UnixStream, word: &Word, bytes: &[u8]) {
    let word = postcard::to_stdvec(word).unwrap();
    line.write_all(&[&(word.len() + bytes.len()).to_ne_bytes(), &word[..], bytes].concat())
        .unwrap();
}

fn hear(mut line: &UnixStream) -> Option<(Word, Vec<u8>)> {
    let mut len = [0; size_of::<usize>()];
    line.read_exact(&mut len).ok()?;
    let mut message = vec![0; usize::from_ne_bytes(len)];
    line.read_exact(&mut message).ok()?;
    postcard::take_from_bytes(&message).ok().map(|(word, bytes)| (word, bytes.to_vec()))
}
