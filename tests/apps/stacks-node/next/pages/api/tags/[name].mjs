export default function tag(_, response) {
  response.end('ok');
}
