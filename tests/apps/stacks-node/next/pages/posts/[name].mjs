export const getServerSideProps = () => ({ props: {} });

export default function Post() {
  return 'ok';
}
