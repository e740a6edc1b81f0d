export default function exit(_, response) {
  response.on('close', () => process.exit()).end();
}
