import { keepPreviousData, useInfiniteQuery } from "@tanstack/react-query";
import { body } from "./client";

interface Page {
  items: unknown[];
  next: string | null;
  incomplete?: boolean;
}
type Fetch<P> = (cursor: string | undefined) => Promise<{ data?: P }>;

export const LARGEST_PAGE = 1000;

/** The first page, with the items of them all. The last says whether it stopped early. */
const joined = <P extends Page>(pages: P[]) =>
  ({
    ...pages[0],
    incomplete: pages.at(-1)?.incomplete,
    items: pages.flatMap((page) => page.items),
  }) as P;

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
