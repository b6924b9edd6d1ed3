// node proxy.cjs OPTIONS: stands before a gRPC server on loopback, and misbehaves as told.
// It prints its port, and then each call.
const { readFileSync } = require('node:fs');
const http2 = require('node:http2');

const options = JSON.parse(process.argv[2]);
const upstream = http2.connect(`http://127.0.0.1:${options.port}`);
const server = options.tls
  ? http2.createSecureServer({ key: readFileSync(`${options.tls}.key`), cert: readFileSync(`${options.tls}.pem`) })
  : http2.createServer();
const refusals = new Map();

function refusalOf(method, headers) {
  if (options.token && headers.authorization !== options.token) return [16, `no entry with ${headers.authorization}`];
  if (options.deny === method) return [7, 'not for you'];
  const count = refusals.set(method, (refusals.get(method) ?? 0) + 1).get(method);
  return options.stumbles && count === 1 ? [14, 'try again'] : undefined;
}

// A google.rpc.Status whose one detail asks for a pause, of under 128 seconds.
function retryInfo(seconds) {
  const field = (number, bytes) => Buffer.concat([Buffer.from([(number << 3) | 2, bytes.length]), bytes]);
  const type = field(1, Buffer.from('type.googleapis.com/google.rpc.RetryInfo'));
  return field(3, Buffer.concat([type, field(2, field(1, Buffer.from([8, seconds])))])).toString('base64');
}

// A success, whose message has no fields.
function answerWithNothing(stream) {
  stream.resume().respond({ 'content-type': 'application/grpc' }, { waitForTrailers: true });
  stream.on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': 0 }));
  stream.end(Buffer.alloc(5));
}

function pass(stream, headers, method) {
  const call = upstream.request({ ...headers, ':scheme': 'http' });
  const [from, to] = options.replace?.[method] ?? [];
  let trailers = {};
  stream.pipe(call);
  call.on('error', () => stream.destroy());
  call.on('trailers', (sent) => (trailers = sent));
  call.on('response', (head) => {
    if (stream.destroyed) return;
    if ('grpc-status' in head) return stream.respond(head, { endStream: true });
    stream.respond(head, { waitForTrailers: true });
    stream.on('wantTrailers', () => stream.sendTrailers(trailers));
    call.on('data', (data) => stream.write(from ? data.toString('latin1').replace(from, to) : data, 'latin1'));
    call.on('end', () => stream.end());
  });
}

server.on('stream', (stream, headers) => {
  const method = headers[':path'].split('/').pop();
  const [code, message] = refusalOf(method, headers) ?? [];
  console.log(method);
  stream.on('error', () => {});
  if (code) {
    const head = { 'content-type': 'application/grpc', 'grpc-status': code, 'grpc-message': message };
    if (options.pause) head['grpc-status-details-bin'] = retryInfo(options.pause);
    stream.resume().respond(head, { endStream: true });
  } else if (options.feign === method) {
    answerWithNothing(stream);
  } else if (options.ignore !== method) {
    setTimeout(() => stream.destroyed || pass(stream, headers, method), options.delay ?? 0);
  }
});
server.listen(0, '127.0.0.1', () => console.log(server.address().port));
