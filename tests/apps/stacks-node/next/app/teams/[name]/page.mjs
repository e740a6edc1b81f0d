export default function Team() {
  return 'ok';
}
