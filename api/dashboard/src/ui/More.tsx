interface Pages {
  hasNextPage: boolean;
  isFetchingNextPage: boolean;
  fetchNextPage: () => unknown;
}

export function More({ of }: { of: Pages }) {
  if (!of.hasNextPage) return null;
  return (
    <div className="more">
      <button disabled={of.isFetchingNextPage} onClick={() => of.fetchNextPage()}>
        Show more
      </button>
    </div>
  );
}
