import { keepPreviousData, useInfiniteQuery } from "@tanstack/react-query";
import { body } from "./client";

interface Page {
  items: unknown[];
  next: string | null;
}
type Fetch<P> = (cursor: string | undefined) => Promise<{ data?: P }>;

export const LARGEST_PAGE = 1000;

/** The first page, with the items of them all. */
const joined = <P extends Page>(pages: P[]) =>
  ({ ...pages[0], items: pages.flatMap((page) => page.items) }) as P;

/** A list that grows a page at a time. */
export function usePages<P extends Page>(
  key: unknown[],
  fetchPage: Fetch<P>,
  freshness: { refetchInterval?: number | false; staleTime?: "static" } = {},
) {
  return useInfiniteQuery({
    queryKey: key,
    queryFn: ({ pageParam }) => body(fetchPage(pageParam)),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.next,
    select: ({ pages }) => joined(pages),
    placeholderData: keepPreviousData,
    ...freshness,
  });
}

export async function allPages<P extends Page>(fetchPage: Fetch<P>) {
  const pages: P[] = [];
  let cursor: string | undefined;
  do {
    const page = await body(fetchPage(cursor));
    pages.push(page);
    cursor = page.next ?? undefined;
  } while (cursor);
  return joined(pages);
}
